/*
 * observer.c
 *	  A read-only connection that outlives the server's outages.
 */
#include "postgres_fe.h"

#include <poll.h>
#include <time.h>

#include "common/string.h"

#include "bin/dtctl/connection.h"
#include "bin/dtctl/observer.h"

#define CONNECT_SECONDS "5"

/* Longer than statement_timeout, so that a server that works says so itself. */
#define ANSWER_SECONDS 25

/*
 * Each query has a transaction of its own with these settings, so that none
 * stays on a connection that a pooler shares.  A wait for a lock ends before
 * the search for deadlocks, which might pick a user's statement.
 */
static const char *const transaction_setup =
	"BEGIN READ ONLY; SET LOCAL statement_timeout = '20s'; SET LOCAL lock_timeout = '500ms'; "
	"SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL jit = off; SET LOCAL standard_conforming_strings = on; "
	"SELECT 'dynamic_tables'::regnamespace";

static PGconn *connection;

static void
ignore_notice(void *arg, const char *message)
{
}

static Observation
disconnect(const char *why)
{
	Observation observation = {.error = pg_strdup(why)};

	pg_strip_crlf(observation.error);
	PQfinish(connection);
	connection = NULL;
	return observation;
}

/* False if the time ran out.  A broken connection has its result at once. */
static bool
await_result(time_t deadline)
{
	while (PQisBusy(connection))
	{
		struct pollfd socket = {PQsocket(connection), POLLIN};

		if (time(NULL) > deadline)
			return false;
		if (poll(&socket, 1, 1000) > 0 && !PQconsumeInput(connection))
			break;
	}
	return true;
}

static Observation
refusal(PGresult *result)
{
	const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
	Observation observation = {.is_reachable = true};

	if (sqlstate != NULL && strcmp(sqlstate, "3F000") == 0)
		observation.error = psprintf("extension \"dynamic_tables\" is not installed in database \"%s\"", PQdb(connection));
	else
		observation.error = pg_strdup(message != NULL ? message : PQerrorMessage(connection));
	PQclear(result);
	return observation;
}

/* The last result of what has been sent. */
static Observation
collect(bool was_sent)
{
	time_t deadline = time(NULL) + ANSWER_SECONDS;
	PGresult *last = NULL;
	PGresult *next;
	bool in_time = true;

	while (was_sent && (in_time = await_result(deadline)) && (next = PQgetResult(connection)) != NULL)
	{
		PQclear(last);
		last = next;
	}
	if (in_time && last != NULL && PQstatus(connection) == CONNECTION_OK)
		return result_is_good(last) ? (Observation){.result = last, .is_reachable = true} : refusal(last);
	PQclear(last);
	return disconnect(in_time ? PQerrorMessage(connection) : "the server does not answer");
}

static bool
open_connection(void)
{
	setenv("PGCONNECT_TIMEOUT", CONNECT_SECONDS, false);
	connection = try_to_connect();
	connection_option('w', NULL);
	PQsetNoticeProcessor(connection, ignore_notice, NULL);
	return PQstatus(connection) == CONNECTION_OK;
}

/* A server that was restarted since the last call has hung up on us. */
static void
notice_hangup(void)
{
	while (connection != NULL && poll(&(struct pollfd){PQsocket(connection), POLLIN}, 1, 0) > 0)
	{
		if (PQconsumeInput(connection))
			continue;
		PQfinish(connection);
		connection = NULL;
	}
}

Observation
observe(const char *sql, const char *parameter)
{
	Observation observation;

	notice_hangup();
	if (connection == NULL && !open_connection())
		return disconnect(PQerrorMessage(connection));
	observation = collect(PQsendQuery(connection, transaction_setup));
	if (observation.result != NULL)
	{
		observation_free(&observation);
		observation = collect(PQsendQueryParams(connection, sql, parameter != NULL, NULL, &parameter, NULL, NULL, 0));
	}

	/* A rollback also undoes whatever a function that the query called has set. */
	if (connection != NULL)
	{
		Observation ending = collect(PQsendQuery(connection, "ROLLBACK"));

		observation_free(&ending);
	}
	return observation;
}

void
observation_free(Observation *observation)
{
	PQclear(observation->result);
	pg_free(observation->error);
}
