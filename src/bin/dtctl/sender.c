/*
 * sender.c
 *	  Append batches to a channel exactly once, even if the connection is lost.
 *
 * When a connection breaks, the batch in flight may or may not have committed.  Opening the
 * channel again decides that: it waits for the old backend's transaction, and changes the epoch so
 * that the old backend can append no more.  The token that it returns is either the batch's or the
 * one before.
 */
#include "postgres_fe.h"

#include <time.h>

#include "bin/dtctl/dtctl.h"
#include "bin/dtctl/sender.h"

#define FIRST_PAUSE_US 20000L
#define LONGEST_PAUSE_US 1000000L

/*
 * A condition that is always true, and makes the commit wait for the disk if synchronous_commit is
 * off.  A batch that was confirmed must not be lost in a crash, as standard input cannot be read
 * again.  The setting lasts only for the transaction, because a pooler may share the session.
 */
#define IS_DURABLE                                                              \
	"(SELECT CASE pg_catalog.current_setting('synchronous_commit') WHEN 'off' " \
	"THEN pg_catalog.set_config('synchronous_commit', 'local', true) IS NOT NULL ELSE true END)"

/*
 * A pipe's channels share a table, so at a stricter level its loaders would give each other
 * serialization failures.
 */
#define BEGIN_SQL "BEGIN ISOLATION LEVEL READ COMMITTED"

#define COUNTS_SQL                                                      \
	"SELECT rows_inserted, rows_rejected FROM dynamic_tables.channels " \
	"WHERE name = $2 AND epoch = $3 AND pipe = ANY (pg_catalog.parse_ident($1)::name[])"

/* $1 to $8 are the FormatOptions.  The result has at least one row; see RESULT_IGNORED_FIELD. */
#define APPEND_SQL                                                                                                           \
	"SELECT rows_inserted, rows_rejected, pg_catalog.unnest(ignored_fields), pg_catalog.unnest(first_errors || NULL::text) " \
	"FROM dynamic_tables.append_bytes($9, $10, $11, $12, $13, pg_catalog.jsonb_object("                                      \
	"'{format, delimiter, header, \"null\", date_order, decimal, encoding, unknown_fields}', "                               \
	"ARRAY[$1, $2, $3, $4, $5, $6, $7, $8]), $14, $15) WHERE " IS_DURABLE

static bool
has_sqlstate(const PGresult *result, const char *prefix)
{
	const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);

	return sqlstate != NULL && strncmp(sqlstate, prefix, strlen(prefix)) == 0;
}

/* Did the failure come from the connection, or from a server that is shutting down or starting? */
static bool
is_connection_lost(const Sender *sender, const PGresult *result)
{
	return PQstatus(sender->connection) != CONNECTION_OK || has_sqlstate(result, "57P") ||
		   PQresultErrorField(result, PG_DIAG_SQLSTATE) == NULL;
}

/* A deadlock, a serialization failure or a lock timeout. */
static bool
is_contention(const PGresult *result)
{
	return has_sqlstate(result, "40") || has_sqlstate(result, "55P03");
}

/*
 * Is the failure from bad data, a constraint, a limit, a trigger's refusal, or a field that fits
 * no column?
 */
static bool
is_bad_input(const PGresult *result)
{
	static const char *const prefixes[] = {"22", "23", "54", "P0", "42701", "42703", "428C9"};

	/* invalid_parameter_value means a bad option. */
	if (has_sqlstate(result, "22023"))
		return false;
	for (size_t i = 0; i < lengthof(prefixes); i++)
		if (has_sqlstate(result, prefixes[i]))
			return true;
	return false;
}

static void __attribute__((noreturn))
give_up(const Sender *sender, const PGresult *result)
{
	const char *context = PQresultErrorField(result, PG_DIAG_CONTEXT);

	report_failure(sender->connection, result);
	if (is_connection_lost(sender, result))
		exit(EXIT_BAD_CONNECTION);
	if (context != NULL)
		pg_log_error_detail("%s", context);
	exit(is_bad_input(result) ? EXIT_BAD_INPUT : EXIT_FAILURE);
}

static RowCounts
read_counts(const PGresult *result)
{
	if (PQntuples(result) == 0)
		return (RowCounts){0};
	return (RowCounts){strtoll(PQgetvalue(result, 0, 0), NULL, 10), strtoll(PQgetvalue(result, 0, 1), NULL, 10)};
}

/*
 * Run the next statement of a transaction and replace *result, unless *result is already a
 * failure.  The parameters are the first "count" of the pipe, the channel and the epoch.  Returns
 * false after a failure.
 */
static bool
then_run(Sender *sender, PGresult **result, const char *sql, int count)
{
	const char *parameters[] = {sender->pipe, sender->channel, sender->epoch};

	Assert(count <= (int) lengthof(parameters));
	if (*result != NULL && !result_is_good(*result))
		return false;
	PQclear(*result);
	*result = PQexecParams(sender->connection, sql, count, NULL, parameters, NULL, NULL, 0);
	if (*result == NULL)
		*result = PQmakeEmptyPGresult(sender->connection, PGRES_FATAL_ERROR);
	return result_is_good(*result);
}

/* End the transaction whose last result is "result".  Returns that result, or the failure of the commit. */
static PGresult *
commit(Sender *sender, PGresult *result)
{
	PGresult *ending = NULL;
	bool has_failed = !then_run(sender, &ending, "COMMIT", 0) && result_is_good(result);

	PQclear(has_failed ? result : ending);
	return has_failed ? ending : result;
}

/*
 * Open the channel, and set the epoch and *token.  Returns a result with the channel's counts, or
 * the failure.
 */
static PGresult *
open_channel(Sender *sender, char **token)
{
	PGresult *result = NULL;

	(void) then_run(sender, &result, BEGIN_SQL, 0);
	if (then_run(sender, &result, "SELECT epoch, offset_token FROM dynamic_tables.open_channel($1, $2) WHERE " IS_DURABLE, 2))
	{
		pg_free(sender->epoch);
		sender->epoch = pg_strdup(PQgetvalue(result, 0, 0));
		*token = PQgetisnull(result, 0, 1) ? NULL : pg_strdup(PQgetvalue(result, 0, 1));
	}
	(void) then_run(sender, &result, COUNTS_SQL, 3);
	return commit(sender, result);
}

static PGresult *
drop_channel(Sender *sender)
{
	PGresult *result = NULL;

	(void) then_run(sender, &result, BEGIN_SQL, 0);
	(void) then_run(sender, &result, "SET LOCAL client_min_messages = warning", 0);
	(void) then_run(sender, &result, "SELECT dynamic_tables.drop_channel($1, $2, if_exists => true) WHERE " IS_DURABLE, 2);
	return commit(sender, result);
}

void
sender_drop_channel(Sender *sender)
{
	PQclear(drop_channel(sender));
}

void
sender_open(Sender *sender, bool restart)
{
	PGresult *result = NULL;

	sender->connection = connect_or_exit();
	if (restart && !result_is_good(result = drop_channel(sender)))
		give_up(sender, result);
	PQclear(result);
	result = open_channel(sender, &sender->token);
	if (!result_is_good(result))
		give_up(sender, result);
	sender->earlier = read_counts(result);
	PQclear(result);
}

static bool
is_same_token(const char *one, const char *other)
{
	return one == NULL || other == NULL ? one == other : strcmp(one, other) == 0;
}

/*
 * Connect again, and open the channel.  Returns the channel's counts, the failure, or NULL if
 * there is no connection.  Sets *has_committed if the channel's token is the batch's.  Exits if
 * the token is neither that nor the last one that we know of.
 */
static PGresult *
reconnect(Sender *sender, const char *batch_token, bool *has_committed)
{
	char *token = NULL;
	PGresult *result;

	PQfinish(sender->connection);
	sender->connection = try_to_connect();
	if (PQstatus(sender->connection) != CONNECTION_OK)
		return NULL;
	result = open_channel(sender, &token);
	*has_committed = result_is_good(result) && batch_token != NULL && is_same_token(token, batch_token);
	if (result_is_good(result) && !*has_committed && !is_same_token(token, sender->token))
	{
		pg_log_error("channel \"%s\" moved while the connection was down", sender->channel);
		pg_log_error_detail("Its offset token was \"%s\", and is now \"%s\".", sender->token ? sender->token : "", token ? token : "");
		pg_log_error_hint("Another loader has taken over, or the server has lost commits. Run the command again to go on from there.");
		exit(EXIT_FAILURE);
	}
	pg_free(token);
	return result;
}

/*
 * Call append_bytes() once.  Until a batch has committed, the server is asked to stop if an option
 * seems to be missing.
 */
static PGresult *
send_batch(const Sender *sender, const StringInfoData *batch, int64 first_line, const char *token)
{
	enum
	{
		BYTES = FORMAT_OPTIONS + 3
	};
	char line[32];
	const char *parameters[] = {[FORMAT_OPTIONS] = sender->pipe, sender->channel, sender->epoch, batch->data, token, line, sender->token == NULL ? "true" : "false"};
	int lengths[lengthof(parameters)] = {[BYTES] = batch->len};
	int formats[lengthof(parameters)] = {[BYTES] = 1};

	Assert(sender->epoch != NULL);
	memcpy(parameters, sender->dialect->options, sizeof(sender->dialect->options));
	snprintf(line, sizeof(line), INT64_FORMAT, first_line);
	return PQexecParams(sender->connection, APPEND_SQL, lengthof(parameters), NULL, parameters, lengths, formats, 0);
}

/* Record that a batch has committed: the run's counts become "from" plus "more". */
static void
note_commit(Sender *sender, const char *token, RowCounts from, RowCounts more)
{
	sender->counts = (RowCounts){from.loaded + more.loaded, from.rejected + more.rejected};
	if (token == NULL)
		return;
	pg_free(sender->token);
	sender->token = pg_strdup(token);
}

PGresult *
sender_append(Sender *sender, const StringInfoData *batch, int64 first_line, const char *token)
{
	PGresult *result = send_batch(sender, batch, first_line, token);
	time_t deadline = time(NULL) + sender->retry_seconds;
	bool is_open = true;

	for (long pause = FIRST_PAUSE_US; !result_is_good(result); pause = Min(2 * pause, LONGEST_PAUSE_US))
	{
		bool is_lost = is_connection_lost(sender, result);
		bool has_committed = false;

		if (!(is_lost || is_contention(result)) || time(NULL) >= deadline || stop_signal != 0)
			give_up(sender, result);
		if (is_lost && is_open)
			pg_log_warning("lost the connection; trying again for %d s", (int) (deadline - time(NULL)));
		is_open = is_open && !is_lost;
		pg_usleep(pause);
		PQclear(result);

		if (!is_open)
		{
			result = reconnect(sender, token, &has_committed);
			is_open = result_is_good(result);
			if (!is_open)
				continue;
			if (has_committed)
				note_commit(sender, token, read_counts(result), (RowCounts){-sender->earlier.loaded, -sender->earlier.rejected});
			PQclear(result);
		}
		if (has_committed)
			return NULL;
		result = send_batch(sender, batch, first_line, token);
	}
	note_commit(sender, token, sender->counts, read_counts(result));
	return result;
}
