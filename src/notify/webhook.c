/*
 * webhook.c
 *	  The outbox of webhooks, and their delivery.
 *
 * A webhook is stored in the transaction that records its event, and deleted
 * after it is answered.  So a crash can repeat one, but loses none.
 *
 * The stored text is a digest of the endpoint and then the JSON object.  By the
 * digest an integration finds its webhooks when pg_upgrade has changed its OID.
 * Version 0.1.0 stored none.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "utils/timestamp.h"

#include "catalog/scheduler_signal.h"
#include "catalog/private_table.h"
#include "notify/integration.h"
#include "notify/webhook.h"
#include "util/attempt.h"
#include "util/http.h"
#include "util/settings.h"

#define MAX_ATTEMPTS 5
#define FIRST_RETRY_MS 500
#define TURN_MS 1000

/* This bounds the outbox of an endpoint that is slower than its events. */
#define MAX_AGE (24 * USECS_PER_HOUR)

enum
{
	WEBHOOK_INTEGRATION,
	WEBHOOK_DUE,
	WEBHOOK_ID,
	WEBHOOK_ATTEMPTS,
	WEBHOOK_PAYLOAD
};

typedef struct Webhook
{
	Oid integration;
	TimestampTz due;
	int64 id;
	int attempts;
	const char *payload;
} Webhook;

/* Empty if the integration is gone or has no URL. */
static const char *
endpoint_digest(Oid integration)
{
	const ForeignServer *server = GetForeignServerExtended(integration, FSV_MISSING_OK);
	const char *url = server != NULL ? integration_url(server) : NULL;

	return url == NULL ? "" : psprintf(UINT64_FORMAT, hash_bytes_extended((const unsigned char *) url, (int) strlen(url), 0));
}

static void
store(const Webhook *webhook)
{
	PrivateRow row = {0};

	row.values[WEBHOOK_INTEGRATION] = ObjectIdGetDatum(webhook->integration);
	row.values[WEBHOOK_DUE] = Int64GetDatum(webhook->due);
	row.values[WEBHOOK_ID] = Int64GetDatum(webhook->id);
	row.values[WEBHOOK_ATTEMPTS] = Int32GetDatum(webhook->attempts);
	private_table_set_text(&row, WEBHOOK_PAYLOAD, psprintf("%s%s", endpoint_digest(webhook->integration), webhook->payload));
	private_table_insert(PRIVATE_WEBHOOKS, &row);
}

void
webhook_enqueue(Oid integration, const char *payload)
{
	Webhook webhook = {integration, GetCurrentTimestamp(), private_table_next_id(), 0, payload};

	store(&webhook);
	scheduler_signal_send(SCHEDULER_SIGNAL_WEBHOOKS);
}

static Webhook
read_first(Oid integration)
{
	PrivateScan *scan = private_table_scan(PRIVATE_WEBHOOKS, integration);
	Webhook webhook = {integration, DT_NOEND};

	if (private_table_next(scan))
	{
		webhook.due = DatumGetInt64(scan->row.values[WEBHOOK_DUE]);
		webhook.id = DatumGetInt64(scan->row.values[WEBHOOK_ID]);
		webhook.attempts = DatumGetInt32(scan->row.values[WEBHOOK_ATTEMPTS]);
		webhook.payload = strchr(private_table_get_text(&scan->row, WEBHOOK_PAYLOAD), '{');
	}
	private_table_end(scan);
	return webhook;
}

/* An integration with the endpoint that a stored text begins with; or InvalidOid. */
static Oid
find_integration(const char *stored, List *integrations)
{
	const char *digest = pnstrdup(stored, strcspn(stored, "{"));
	ListCell *cell;

	foreach(cell, digest[0] != '\0' ? integrations : NIL)
		if (strcmp(digest, endpoint_digest(((const ForeignServer *) lfirst(cell))->serverid)) == 0)
			return ((const ForeignServer *) lfirst(cell))->serverid;
	return InvalidOid;
}

void
webhook_adopt_upgraded(void)
{
	List *integrations = server_list(&integration_kind);
	PrivateScan *scan = private_table_scan(PRIVATE_WEBHOOKS, InvalidOid);

	while (private_table_next(scan))
	{
		PrivateRow row = scan->row;
		Oid integration = find_integration(private_table_get_text(&row, WEBHOOK_PAYLOAD), integrations);

		row.values[WEBHOOK_INTEGRATION] = ObjectIdGetDatum(integration);
		if (OidIsValid(integration))
			private_table_update(scan, &row);
		else
		{
			ereport(WARNING, (errmsg("a webhook is given up because no notification integration is known to have its URL")));
			private_table_delete(scan);
		}
	}
	private_table_end(scan);
}

TimestampTz
webhook_next_due(Oid integration)
{
	return read_first(integration).due;
}

static void
discard(const Webhook *webhook)
{
	PrivateScan *scan = private_table_scan(PRIVATE_WEBHOOKS, webhook->integration);

	private_table_scan_from(scan, webhook->due);
	while (private_table_next(scan))
		if (DatumGetInt64(scan->row.values[WEBHOOK_ID]) == webhook->id)
		{
			private_table_delete(scan);
			break;
		}
	private_table_end(scan);
}

static bool
is_worth_retrying(long status)
{
	return status == 0 || status == 408 || status == 429 || status >= 500;
}

static void
handle_failure(Webhook *webhook, const char *name, const HttpResponse *response)
{
	bool retry = ++webhook->attempts < MAX_ATTEMPTS && is_worth_retrying(response->status);

	ereport(retry ? LOG : WARNING,
			(errcode(ERRCODE_CONNECTION_FAILURE),
			 errmsg("could not deliver a webhook of notification integration \"%s\": %s", name,
					response->status == 0 ? response->failure : psprintf("HTTP status %ld", response->status)),
			 retry ? errdetail("It will be tried again.")
				   : errdetail("It is given up after attempt %d.", webhook->attempts)));
	if (!retry)
		return;
	webhook->due = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), FIRST_RETRY_MS << (webhook->attempts - 1));
	store(webhook);
}

static void
convert(void *text)
{
	*(char **) text = pg_server_to_any(*(char **) text, (int) strlen(*(char **) text), PG_UTF8);
}

/* A character with no equivalent must not block the outbox. */
static char *
in_utf8(const char *payload)
{
	char *text = pstrdup(payload);

	if (attempt_subtransaction(convert, &text) != NULL)
		for (char *c = text; *c != '\0'; c++)
			if (IS_HIGHBIT_SET(*c))
				*c = '?';
	return text;
}

static bool
post(Webhook *webhook, const char *name, const char *url)
{
	HttpRequest request = {.url = url,
						   .headers = list_make1("Content-Type: application/json"),
						   .body = in_utf8(webhook->payload),
						   .timeout_ms = setting_webhook_timeout};
	HttpResponse response;
	bool delivered;

	/* No snapshot or lock is held while another server takes its time. */
	transaction_commit();
	response = http_post(&request);
	transaction_begin();

	delivered = response.status >= 200 && response.status < 300;
	discard(webhook);
	if (!delivered)
		handle_failure(webhook, name, &response);
	return delivered;
}

void
webhook_deliver(Oid integration)
{
	TimestampTz start = GetCurrentTimestamp();
	const ForeignServer *server = GetForeignServerExtended(integration, FSV_MISSING_OK);
	const char *url = server != NULL ? integration_url(server) : NULL;

	if (url == NULL)
	{
		private_table_delete_all(PRIVATE_WEBHOOKS, integration);
		return;
	}
	for (TimestampTz now = start; !TimestampDifferenceExceeds(start, now, TURN_MS); now = GetCurrentTimestamp())
	{
		Webhook webhook = read_first(integration);

		if (webhook.payload == NULL || webhook.due > now)
			return;
		if (webhook.due < now - MAX_AGE)
		{
			ereport(WARNING, (errmsg("a webhook of notification integration \"%s\" is given up after waiting for a day",
									 server->servername)));
			discard(&webhook);
		}
		else if (!post(&webhook, server->servername, url))
			return;
	}
}
