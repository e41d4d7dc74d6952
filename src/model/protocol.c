/*
 * protocol.c
 *	  Write the requests, and read the replies, of an OpenAI-compatible server.
 *
 * Nothing in a reply is trusted.  What matters most is whose fault a failure is.  A failure that
 * the input caused is stored as a NULL answer and is not tried again, so no other failure must be
 * taken for one.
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

/* The state of reading one response. */
typedef struct ReplyReader
{
	const Prompt *prompt;
	const HttpResponse *response;
	const char *problem; /* the error to give if reading stops now without an answer */
	const char *message; /* the server's own message about a failure, or NULL */
	ModelReply reply;
} ReplyReader;

/*
 * Add one of the call's options to the request, or else "fallback" unless that is NULL.  An option
 * that is a JSON null is left out, so that users can call a server that refuses the option.
 */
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

/* Parse JSON, with a space for each \u0000, which PostgreSQL's text cannot hold. */
static Json *
read_json(const char *text)
{
	char *copy = pstrdup(text);

	for (char *c = copy; (c = strchr(c, '\\')) != NULL && c[1] != '\0'; c += 2)
		if (strncmp(c, "\\u0000", strlen("\\u0000")) == 0)
			c[strlen("\\u00")] = '2';
	return json_read(copy);
}

/* A count from the reply's "usage", or 0 if it is missing or absurd. */
static int64
token_count(const Json *reply, const char *name)
{
	double count = json_number(json_member(json_member(reply, "usage"), name));

	return count > 0 && count < MAX_TOKENS_IN_REPLY ? (int64) count : 0;
}

static void
read_embedding(ReplyReader *reader, const Json *reply)
{
	List *numbers = json_elements(json_member(json_first(json_member(reply, "data")), "embedding"));
	Datum *elements = palloc(list_length(numbers) * sizeof(Datum));
	ListCell *cell;

	reader->problem = "the reply has no embedding of real numbers";
	foreach(cell, numbers)
	{
		if (!json_is(lfirst(cell), "number") || fabs(json_number(lfirst(cell))) > FLT_MAX)
			return;
		elements[foreach_current_index(cell)] = Float4GetDatum((float4) json_number(lfirst(cell)));
	}
	if (numbers != NIL)
		reader->reply.answer.value = (struct varlena *) construct_array(elements, list_length(numbers), FLOAT4OID,
																		sizeof(float4), true, TYPALIGN_INT);
}

static char *
trimmed(const char *text, size_t length)
{
	while (length > 0 && scanner_isspace(text[length - 1]))
		length--;
	return pnstrdup(text + Min(strspn(text, SPACES), length), length - Min(strspn(text, SPACES), length));
}

/*
 * Remove a Markdown code fence from around an answer.  A model may write one if its server does
 * not enforce the schema.
 */
static char *
without_fence(const char *answer)
{
	char *text = trimmed(answer, strlen(answer));
	const char *code = text + strcspn(text, "\n");

	if (strncmp(text, FENCE, strlen(FENCE)) != 0 || !pg_str_endswith(code, FENCE))
		return text;
	return trimmed(code, strlen(code) - strlen(FENCE));
}

/*
 * Such a model may also give a label, a Boolean or a statement alone, without the object around
 * it.  Returns the object that was meant if it fits the strict schema, and otherwise NULL.
 */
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

/* Parse the answer to a prompt with a schema.  "is_whole" is false if max_tokens cut the answer short. */
static const Json *
structured_answer(const Prompt *prompt, const char *answer, bool is_whole)
{
	const char *text = without_fence(answer);
	const Json *bare = prompt->is_strict && is_whole ? bare_answer(json_read(prompt->schema), text) : NULL;

	return bare != NULL ? bare : read_json(text);
}

static void
read_completion(ReplyReader *reader, const Json *reply)
{
	const Prompt *prompt = reader->prompt;
	const Json *choice = json_first(json_member(reply, "choices"));
	const char *finish = json_string(json_member(choice, "finish_reason"));
	Completion completion = {json_string(json_member(json_member(choice, "message"), "content")), NULL, reply};

	Assert(!prompt->is_embedding);
	reader->problem = "the reply has no answer in it";
	if (completion.text == NULL)
		return;
	if (prompt->schema != NULL)
	{
		bool is_whole = finish == NULL || strcmp(finish, "length") != 0;
		const char *violation;

		reader->problem = is_whole ? "the answer is not valid JSON" : "the answer was cut short by max_tokens";
		completion.value = structured_answer(prompt, completion.text, is_whole);
		reader->problem = "the answer cannot be checked against the schema";
		violation = schema_violation(json_read(prompt->schema), completion.value);
		if (violation != NULL)
		{
			reader->problem = psprintf("the answer does not fit the schema: %s", violation);
			return;
		}
	}
	reader->reply.answer.value = prompt->result(prompt, &completion);
}

/* The HTTP status would blame the input.  Does the error give a reason that would hold for every input? */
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

/* Set the reply's answer, or else leave a problem.  May raise an error on a malformed body. */
static void
read_body(void *arg)
{
	ReplyReader *reader = arg;
	const StringInfoData *body = &reader->response->body;
	const Json *reply = read_json(pg_any_to_server(body->data, body->len, PG_UTF8));
	const Json *error = json_member(reply, "error");

	reader->message = json_string(json_is(error, "object") ? json_member(error, "message") : error);
	if (reader->message == NULL)
		reader->message = json_string(json_member(reply, "message"));
	if (reader->response->status != 200)
	{
		if (reader->reply.outcome == OUTCOME_REJECTED && blames_request(error, reader->message))
			reader->reply.outcome = OUTCOME_REFUSED;
		return;
	}

	/* A gateway may have sent status 200 before it knew of the failure. */
	if (error != NULL && !json_is(error, "null"))
	{
		reader->reply.outcome = OUTCOME_BUSY;
		reader->problem = "the server reports an error";
		return;
	}
	reader->reply.prompt_tokens = token_count(reply, "prompt_tokens");
	reader->reply.completion_tokens = token_count(reply, "completion_tokens");
	if (reader->prompt->is_embedding)
		read_embedding(reader, reply);
	else
		read_completion(reader, reply);
}

/* read_body(), but drop any error that the reply caused, since its message could quote the reply. */
static void
try_to_read(ReplyReader *reader)
{
	ErrorData *error = attempt_subtransaction(read_body, reader);

	if (error != NULL && ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_DATA_EXCEPTION &&
		ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_PROGRAM_LIMIT_EXCEEDED &&
		error->sqlerrcode != ERRCODE_FEATURE_NOT_SUPPORTED && error->sqlerrcode != ERRCODE_SYNTAX_ERROR)
		ReThrowError(error);
}

/* The outcome if the body turns out to have no answer.  Status 0 means that no response came. */
static ModelOutcome
outcome_of_status(long status)
{
	if (status == 200 || status == 400 || status == 413 || status == 422)
		return OUTCOME_REJECTED;
	return status == 0 || status == 408 || status == 409 || status == 429 || status >= 500 ? OUTCOME_BUSY : OUTCOME_REFUSED;
}

/*
 * Is the reply empty or a web page?  Then it comes from something in front of the model, such as a
 * proxy.
 */
static bool
is_from_elsewhere(const HttpResponse *response)
{
	char first = response->body.data[strspn(response->body.data, SPACES)];

	return response->status == 200 && (first == '\0' || first == '<');
}

/*
 * Did the connection end early?  Where the response states no length, only an unclosed object
 * shows that.
 */
static bool
is_cut_off(const HttpResponse *response)
{
	bool quoted = false;
	int depth = 0;

	if (response->status != 200 || !response->length_is_unknown)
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

/*
 * Append the server's message to an error, unless it might quote the key, as servers do with a key
 * that they refuse.
 */
static const char *
with_message(const char *error, const ReplyReader *reader, const char *key)
{
	long status = reader->response->status;
	const char *message = reader->message;

	if (message == NULL || status == 401 || status == 403 || (key != NULL && strstr(message, pnstrdup(key, 8)) != NULL))
		return error;
	return psprintf("%s: %.*s", error, pg_mbcliplen(message, (int) strlen(message), MAX_MESSAGE_BYTES), message);
}

ModelReply
protocol_reply(const Prompt *prompt, const char *key, const HttpResponse *response)
{
	ReplyReader reader = {prompt, response, "the reply is not valid JSON", NULL, {outcome_of_status(response->status)}};

	if (response->status == 0)
		reader.problem = response->failure;
	else if (is_from_elsewhere(response))
	{
		reader.reply.outcome = OUTCOME_BUSY;
		reader.problem = "the reply is empty, or a web page";
	}
	else if (response->too_long)
		reader.problem = "the reply is longer than max_reply_bytes";
	else if (is_cut_off(response))
	{
		reader.reply.outcome = OUTCOME_BUSY;
		reader.problem = "the reply was cut off";
	}
	else
		try_to_read(&reader);

	if (reader.reply.answer.value != NULL)
		reader.reply.outcome = OUTCOME_ANSWERED;
	else
		reader.reply.answer.error = with_message(response->status == 0 || response->status == 200
													 ? reader.problem
													 : psprintf("HTTP status %ld", response->status),
												 &reader, key);
	return reader.reply;
}
