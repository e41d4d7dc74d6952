/*
 * protocol.c
 *	  The requests and replies of an OpenAI-compatible server.
 *
 * Nothing in a reply is trusted.  What matters most is whose fault a failure
 * is: the input's becomes a NULL that stays, so any other must not pass for one.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "catalog/pg_type.h"
#include "common/string.h"
#include "mb/pg_wchar.h"
#include "parser/scansup.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "model/protocol.h"
#include "model/schema.h"
#include "util/attempt.h"

#define MAX_MESSAGE_BYTES 300
#define MAX_TOKENS_IN_REPLY 1e9

#define SPACES " \t\r\n"
#define FENCE "```"

typedef struct Reading
{
	const Prompt *prompt;
	const HttpResponse *response;
	const char *stage;	 /* what to say if it raises an error now */
	const char *message; /* the server's own, about a failure */
	Reply reply;
} Reading;

/* An option that is null is left out, for a server that refuses it. */
static void
pass_option(StringInfo body, const Prompt *prompt, const char *name, const char *fallback)
{
	const Json *value = json_member(prompt->options, name);

	if (value != NULL ? !json_is(value, "null") : fallback != NULL)
		json_append(body, name, value != NULL ? json_text(value) : fallback);
}

static void
add_message(StringInfo messages, const char *role, const char *content)
{
	json_append(messages, NULL, psprintf("{\"role\": %s, \"content\": %s}", json_quoted(role), json_quoted(content)));
}

static void
add_chat(StringInfo body, const Model *model, const Prompt *prompt)
{
	StringInfo messages = makeStringInfo();
	const char *instruction = prompt->instruction;
	ListCell *cell;

	/* A server may enforce the schema without showing it to the model. */
	if (prompt->schema != NULL)
		instruction = psprintf("%s\nReply with JSON alone, of this schema: %s", instruction != NULL ? instruction : "", prompt->schema);
	if (instruction != NULL)
		add_message(messages, "system", instruction);
	foreach(cell, json_elements(json_member(prompt->options, "history")))
		add_message(messages, json_string(json_member(lfirst(cell), "role")), json_string(json_member(lfirst(cell), "content")));
	add_message(messages, "user", prompt->call->input);

	json_append(body, "messages", psprintf("[%s]", messages->data));
	pass_option(body, prompt, "temperature", "0");
	pass_option(body, prompt, "max_tokens", psprintf("%d", model->max_tokens));
	pass_option(body, prompt, "top_p", NULL);
	pass_option(body, prompt, "seed", NULL);
	if (prompt->schema != NULL)
		json_append(body, "response_format",
					psprintf("{\"type\": \"json_schema\", \"json_schema\": {\"name\": \"answer\", \"strict\": %s, \"schema\": %s}}",
							 prompt->is_strict ? "true" : "false", prompt->schema));
}

HttpRequest
protocol_request(const Model *model, const char *key, const Prompt *prompt)
{
	StringInfo members = makeStringInfo();
	int length = (int) strlen(model->url);
	HttpRequest request = {.headers = list_make1("Content-Type: application/json"),
						   .timeout_ms = model->timeout_ms,
						   .response_limit = model->max_reply_bytes};
	char *body;

	json_append(members, "model", json_quoted(model->id));
	if (prompt->is_embedding)
	{
		json_append(members, "input", json_quoted(prompt->call->input));
		pass_option(members, prompt, "dimensions", NULL);
	}
	else
		add_chat(members, model, prompt);
	body = psprintf("{%s}", members->data);

	request.body = pg_server_to_any(body, (int) strlen(body), PG_UTF8);
	request.url = psprintf("%.*s/%s", length - (model->url[length - 1] == '/'), model->url,
						   prompt->is_embedding ? "embeddings" : "chat/completions");
	if (key != NULL)
		request.headers = lappend(request.headers, psprintf("Authorization: Bearer %s", key));
	return request;
}

/* PostgreSQL's text cannot hold a zero, which becomes a space. */
static Json *
read_json(const char *text)
{
	char *copy = pstrdup(text);

	for (char *c = copy; (c = strchr(c, '\\')) != NULL && c[1] != '\0'; c += 2)
		if (strncmp(c, "\\u0000", strlen("\\u0000")) == 0)
			c[strlen("\\u00")] = '2';
	return json_read(copy);
}

static int64
token_count(const Json *reply, const char *name)
{
	double count = json_number(json_member(json_member(reply, "usage"), name));

	return count > 0 && count < MAX_TOKENS_IN_REPLY ? (int64) count : 0;
}

static void
read_embedding(Reading *reading, const Json *reply)
{
	List *numbers = json_elements(json_member(json_first(json_member(reply, "data")), "embedding"));
	Datum *elements = palloc(list_length(numbers) * sizeof(Datum));
	ListCell *cell;

	reading->stage = "the reply has no embedding of real numbers";
	foreach(cell, numbers)
	{
		if (!json_is(lfirst(cell), "number") || fabs(json_number(lfirst(cell))) > FLT_MAX)
			return;
		elements[foreach_current_index(cell)] = Float4GetDatum((float4) json_number(lfirst(cell)));
	}
	if (numbers != NIL)
		reading->reply.answer.value = (struct varlena *) construct_array(elements, list_length(numbers), FLOAT4OID,
																		 sizeof(float4), true, TYPALIGN_INT);
}

static char *
trimmed(const char *text, size_t length)
{
	while (length > 0 && scanner_isspace(text[length - 1]))
		length--;
	return pnstrdup(text + Min(strspn(text, SPACES), length), length - Min(strspn(text, SPACES), length));
}

/* A server that does not enforce the schema leaves the model free to write Markdown. */
static char *
without_fence(const char *answer)
{
	char *text = trimmed(answer, strlen(answer));
	const char *code = text + strcspn(text, "\n");

	if (strncmp(text, FENCE, strlen(FENCE)) != 0 || !pg_str_endswith(code, FENCE))
		return text;
	return trimmed(code, strlen(code) - strlen(FENCE));
}

/* Or to give a label, a verdict or a statement alone.  Returns the object that was meant, if it fits. */
static const Json *
bare_answer(const Json *schema, const char *text)
{
	List *properties = json_members(json_member(schema, "properties"));
	const JsonMember *property = linitial(properties);
	const char *type = json_string(json_member(property->value, "type"));
	const char *value = json_quoted(text);
	const Json *object;
	bool verdict;

	if (text[0] == '{' || text[0] == '\0')
		return NULL;
	if (strcmp(type, "array") == 0)
		value = psprintf("[%s]", value);
	else if (strcmp(type, "boolean") == 0 && parse_bool(text, &verdict))
		value = verdict ? "true" : "false";
	object = json_read(psprintf("{%s: %s}", json_quoted(property->key), value));
	return schema_violation(schema, object) == NULL ? object : NULL;
}

static const Json *
structured_answer(const Prompt *prompt, const char *answer, bool is_whole)
{
	const char *text = without_fence(answer);
	const Json *bare = prompt->is_strict && is_whole ? bare_answer(json_read(prompt->schema), text) : NULL;

	return bare != NULL ? bare : read_json(text);
}

static void
read_completion(Reading *reading, const Json *reply)
{
	const Prompt *prompt = reading->prompt;
	const Json *choice = json_first(json_member(reply, "choices"));
	const char *finish = json_string(json_member(choice, "finish_reason"));
	Completion completion = {json_string(json_member(json_member(choice, "message"), "content")), NULL, reply};

	reading->stage = "the reply has no answer in it";
	if (completion.text == NULL)
		return;
	if (prompt->schema != NULL)
	{
		bool is_whole = finish == NULL || strcmp(finish, "length") != 0;
		const char *violation;

		reading->stage = is_whole ? "the answer is not valid JSON" : "the answer was cut short by max_tokens";
		completion.value = structured_answer(prompt, completion.text, is_whole);
		reading->stage = "the answer cannot be checked against the schema";
		violation = schema_violation(json_read(prompt->schema), completion.value);
		if (violation != NULL)
		{
			reading->stage = psprintf("the answer does not fit the schema: %s", violation);
			return;
		}
	}
	reading->reply.answer.value = prompt->result(prompt, &completion);
}

/* Does a status that would blame the input come with a reason that holds for every input? */
static bool
blames_request(const Json *error, const char *message)
{
	const char *parameter = json_string(json_member(error, "param"));
	const char *code = json_string(json_member(error, "code"));

	if (parameter != NULL && parameter[0] != '\0' && strncmp(parameter, "messages", strlen("messages")) != 0 &&
		strncmp(parameter, "input", strlen("input")) != 0 && strcmp(parameter, "prompt") != 0 &&
		strcmp(parameter, "max_tokens") != 0)
		return true;
	if (code != NULL && (strncmp(code, "unsupported", strlen("unsupported")) == 0 || strcmp(code, "model_not_found") == 0))
		return true;
	return message != NULL && (strstr(message, "API key") != NULL || strstr(message, "response_format") != NULL);
}

static void
read_body(void *arg)
{
	Reading *reading = arg;
	const StringInfoData *body = &reading->response->body;
	const Json *reply = read_json(pg_any_to_server(body->data, body->len, PG_UTF8));
	const Json *error = json_member(reply, "error");

	reading->message = json_string(json_is(error, "object") ? json_member(error, "message") : error);
	if (reading->message == NULL)
		reading->message = json_string(json_member(reply, "message"));
	if (reading->response->status != 200)
	{
		if (reading->reply.outcome == OUTCOME_REJECTED && blames_request(error, reading->message))
			reading->reply.outcome = OUTCOME_REFUSED;
		return;
	}

	/* A gateway may have sent its status before it knew. */
	if (error != NULL && !json_is(error, "null"))
	{
		reading->reply.outcome = OUTCOME_BUSY;
		reading->stage = "the server reports an error";
		return;
	}
	reading->reply.prompt_tokens = token_count(reply, "prompt_tokens");
	reading->reply.completion_tokens = token_count(reply, "completion_tokens");
	if (reading->prompt->is_embedding)
		read_embedding(reading, reply);
	else
		read_completion(reading, reply);
}

/* Errors that the reply caused are swallowed: they can quote it. */
static void
try_to_read(Reading *reading)
{
	ErrorData *error = attempt_subtransaction(read_body, reading);

	if (error != NULL && ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_DATA_EXCEPTION &&
		ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_PROGRAM_LIMIT_EXCEEDED &&
		error->sqlerrcode != ERRCODE_FEATURE_NOT_SUPPORTED && error->sqlerrcode != ERRCODE_SYNTAX_ERROR)
		ReThrowError(error);
}

static Outcome
outcome_of_status(long status)
{
	if (status == 200 || status == 400 || status == 413 || status == 422)
		return OUTCOME_REJECTED;
	return status == 0 || status == 408 || status == 409 || status == 429 || status >= 500 ? OUTCOME_BUSY : OUTCOME_REFUSED;
}

/* An empty reply or a web page comes from something in front of the model. */
static bool
is_from_elsewhere(const HttpResponse *response)
{
	char first = response->body.data[strspn(response->body.data, SPACES)];

	return response->status == 200 && (first == '\0' || first == '<');
}

/* Where libcurl cannot tell, an object that is never closed does. */
static bool
is_cut_off(const HttpResponse *response)
{
	bool quoted = false;
	int depth = 0;

	if (response->status != 200 || !response->is_unmeasured)
		return false;
	for (const char *c = response->body.data; *c != '\0'; c++)
	{
		if (quoted && c[0] == '\\' && c[1] != '\0')
			c++;
		else if (*c == '"')
			quoted = !quoted;
		else if (!quoted)
			depth += (*c == '{') - (*c == '}');
	}
	return depth > 0;
}

/* Servers quote a key that they dislike, whole or in part. */
static const char *
with_message(const char *error, const Reading *reading, const char *key)
{
	long status = reading->response->status;
	const char *message = reading->message;

	if (message == NULL || status == 401 || status == 403 || (key != NULL && strstr(message, pnstrdup(key, 8)) != NULL))
		return error;
	return psprintf("%s: %.*s", error, pg_mbcliplen(message, (int) strlen(message), MAX_MESSAGE_BYTES), message);
}

Reply
protocol_reply(const Prompt *prompt, const char *key, const HttpResponse *response)
{
	Reading reading = {prompt, response, "the reply is not valid JSON", NULL, {outcome_of_status(response->status)}};

	if (response->status == 0)
		reading.stage = response->failure;
	else if (is_from_elsewhere(response))
	{
		reading.reply.outcome = OUTCOME_BUSY;
		reading.stage = "the reply is empty, or a web page";
	}
	else if (response->too_long)
		reading.stage = "the reply is longer than max_reply_bytes";
	else if (is_cut_off(response))
	{
		reading.reply.outcome = OUTCOME_BUSY;
		reading.stage = "the reply was cut off";
	}
	else
		try_to_read(&reading);

	if (reading.reply.answer.value != NULL)
		reading.reply.outcome = OUTCOME_ANSWERED;
	else
		reading.reply.answer.error = with_message(response->status == 0 || response->status == 200
													  ? reading.stage
													  : psprintf("HTTP status %ld", response->status),
												  &reading, key);
	return reading.reply;
}
