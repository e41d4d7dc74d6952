/*
 * client.c
 *	  Put calls to one model, several at a time, and try again when it is busy.
 *
 * A call keeps its place among the concurrent ones while it waits to be tried
 * again, and no new call starts meanwhile.  So an outage costs the attempts of
 * a few calls, however many rows are waiting.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "model/client.h"
#include "model/protocol.h"
#include "model/usage.h"

#define FIRST_BACKOFF_MS 250
#define MAX_BACKOFF_MS 30000
#define IDLE_WAIT_MS 1000

/* A longer Retry-After fails the statement, and is remembered up to a day. */
#define MAX_PAUSE_MS 60000
#define MAX_RETRY_AFTER_S SECS_PER_DAY

typedef struct Exchange
{
	MemoryContext context;
	Call call;
	Prompt *prompt;
	HttpRequest request;
	int attempts;
	bool is_sent;
	TimestampTz due;
} Exchange;

typedef struct Client
{
	const Model *model;
	const char *key;
	const Batch *batch;
	MemoryContext context;
	HttpPool *pool;

	List *exchanges;
	bool has_more; /* the batch may have */

	/* Once there is an error, nothing more is sent. */
	Outcome outcome;
	const char *error;
	Call failed_call;
} Client;

typedef struct SingleCall
{
	const Call *call;
	MemoryContext context;
	Answer answer;
} SingleCall;

static bool
is_retrying(const Client *client)
{
	ListCell *cell;

	foreach(cell, client->exchanges)
		if (!((Exchange *) lfirst(cell))->is_sent && ((Exchange *) lfirst(cell))->attempts > 0)
			return true;
	return false;
}

static void
take_next_call(Client *client)
{
	MemoryContext context = AllocSetContextCreate(client->context, "model call", ALLOCSET_DEFAULT_SIZES);
	Exchange *exchange = MemoryContextAllocZero(context, sizeof(Exchange));

	MemoryContextSwitchTo(exchange->context = context);
	client->has_more = client->batch->next(client->batch->arg, &exchange->call);
	if (client->has_more)
	{
		exchange->prompt = prompt_for(&exchange->call);
		exchange->request = protocol_request(client->model, client->key, exchange->prompt);
		exchange->request.arg = exchange;
	}
	MemoryContextSwitchTo(client->context);
	if (client->has_more)
		client->exchanges = lappend(client->exchanges, exchange);
}

static void
give_up(Client *client, Outcome outcome, const char *error, const Call *call)
{
	if (client->error != NULL)
		return;
	client->outcome = outcome;
	client->error = MemoryContextStrdup(client->context, error);
	client->failed_call.model = client->model->name;
	client->failed_call.function = MemoryContextStrdup(client->context, call->function);
}

/* Returns how many milliseconds may pass before there is more to send. */
static long
send_due_calls(Client *client)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz pause = usage_paused_until(client->model);
	long wait = IDLE_WAIT_MS;
	ListCell *cell;

	foreach(cell, client->exchanges)
	{
		Exchange *exchange = lfirst(cell);
		long remaining = TimestampDifferenceMilliseconds(now, Max(exchange->due, pause));

		if (exchange->is_sent)
			continue;
		if (remaining > MAX_PAUSE_MS)
			give_up(client, OUTCOME_BUSY, psprintf("its server asked not to be called until %s", timestamptz_to_str(pause)),
					&exchange->call);
		if (client->error != NULL)
			client->exchanges = foreach_delete_current(client->exchanges, cell);
		else if (remaining > 0)
			wait = Min(wait, remaining);
		else
		{
			MemoryContextSwitchTo(exchange->context);
			http_pool_post(client->pool, &exchange->request);
			MemoryContextSwitchTo(client->context);
			usage_count_call(client->model);
			exchange->is_sent = true;
			exchange->attempts++;
		}
	}
	return wait;
}

/* Returns false if it has had all its attempts. */
static bool
schedule_retry(const Client *client, Exchange *exchange, const HttpResponse *response)
{
	TimestampTz now = GetCurrentTimestamp();
	double backoff = Min(FIRST_BACKOFF_MS << Min(exchange->attempts - 1, 10), MAX_BACKOFF_MS);

	if (response->retry_after > 0)
		usage_pause(client->model, now + Min(response->retry_after, MAX_RETRY_AFTER_S) * USECS_PER_SEC);
	exchange->is_sent = false;
	exchange->due = TimestampTzPlusMilliseconds(now, (int64) (backoff * (1 + pg_prng_double(&pg_global_prng_state) / 2)));
	return exchange->attempts <= client->model->max_retries;
}

static void
handle_response(Client *client, const HttpResponse *response)
{
	Exchange *exchange = response->arg;
	bool is_over = true;
	Reply reply;

	MemoryContextSwitchTo(exchange->context);
	reply = protocol_reply(exchange->prompt, client->key, response);
	pfree(response->body.data);
	usage_count_reply(client->model, reply.prompt_tokens, reply.completion_tokens, reply.answer.error);

	if (reply.outcome == OUTCOME_ANSWERED || (reply.outcome == OUTCOME_REJECTED && !call_fails(&exchange->call, client->model)))
		client->batch->answered(client->batch->arg, &exchange->call, &reply.answer);
	else if (reply.outcome == OUTCOME_BUSY && schedule_retry(client, exchange, response))
		is_over = false;
	else
		give_up(client, reply.outcome, reply.answer.error, &exchange->call);

	MemoryContextSwitchTo(client->context);
	if (!is_over)
		return;
	client->exchanges = list_delete_ptr(client->exchanges, exchange);
	MemoryContextDelete(exchange->context);
}

static void
work(Client *client)
{
	for (;;)
	{
		HttpResponse response;
		long wait;

		while (client->has_more && client->error == NULL && !is_retrying(client) &&
			   list_length(client->exchanges) < client->model->max_concurrency)
			take_next_call(client);
		wait = send_due_calls(client);
		if (client->exchanges == NIL)
			return;
		if (http_pool_wait(client->pool, wait, &response))
			handle_response(client, &response);
	}
}

static void
report_error(const Client *client)
{
	const Model *model = client->model;

	if (client->outcome == OUTCOME_REJECTED)
		call_report_failure(ERROR, &client->failed_call, client->error);
	ereport(ERROR,
			(errcode(ERRCODE_FDW_UNABLE_TO_ESTABLISH_CONNECTION),
			 client->outcome == OUTCOME_BUSY ? errmsg("model \"%s\" is unavailable: %s", model->name, client->error)
											 : errmsg("model \"%s\" refused the request: %s", model->name, client->error),
			 client->outcome == OUTCOME_BUSY					? 0
			 : OidIsValid(model->key_id) && client->key == NULL ? errhint("A dump does not carry a model's key.  Give it again with dynamic_tables.alter_model.")
																: errhint("Check its url, model and api_key.")));
}

void
client_run(const Model *model, const Batch *batch)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext context = AllocSetContextCreate(caller, "model client", ALLOCSET_DEFAULT_SIZES);
	Client *client = MemoryContextAllocZero(context, sizeof(Client));

	MemoryContextSwitchTo(context);
	*client = (Client){.model = model, .key = model_key(model), .batch = batch, .context = context, .has_more = true};
	client->pool = http_pool_open();
	PG_TRY();
	{
		work(client);
	}
	PG_FINALLY();
	{
		http_pool_close(client->pool);
	}
	PG_END_TRY();
	if (client->error != NULL)
		report_error(client);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

static bool
give_single_call(void *arg, Call *call)
{
	SingleCall *single = arg;

	if (single->call == NULL)
		return false;
	*call = *single->call;
	single->call = NULL;
	return true;
}

static void
take_single_answer(void *arg, const Call *call, const Answer *answer)
{
	SingleCall *single = arg;
	MemoryContext caller = MemoryContextSwitchTo(single->context);

	if (answer->value != NULL)
		single->answer.value = PG_DETOAST_DATUM_COPY(PointerGetDatum(answer->value));
	else
		single->answer.error = pstrdup(answer->error);
	MemoryContextSwitchTo(caller);
}

Answer
client_call(const Model *model, const Call *call)
{
	SingleCall single = {call, CurrentMemoryContext};
	Batch batch = {&single, give_single_call, take_single_answer};

	client_run(model, &batch);
	return single.answer;
}
