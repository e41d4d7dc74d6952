/*
 * observer.c
 *	  Run read-only queries over one connection, which is made again after the server's outages.
 */
#include "postgres_fe.h"

#include <poll.h>
#include <time.h>

#include "common/string.h"

#include "bin/dtctl/connection.h"
#include "bin/dtctl/observer.h"

#define CONNECT_SECONDS "5"

/*
 * How long to wait for a result.  It is longer than statement_timeout, so that a live server
 * reports the timeout itself.
 */
#define ANSWER_SECONDS 25

/*
 * Each query has a transaction of its own with these settings, so that no setting stays on a
 * connection that a pooler shares.  lock_timeout is shorter than the default deadlock_timeout,
 * because a deadlock check might cancel a user's statement.  The SELECT fails if the extension is
 * not installed.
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

/* Close the connection, and return a failure with this reason. */
static Observation
disconnect(const char *why)
{
	Observation observation = {.error = pg_strdup(why)};

	pg_strip_crlf(observation.error);
	PQfinish(connection);
	connection = NULL;
	return observation;
}

/* Wait until PQgetResult() will not block.  Returns false if the time ran out. */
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

/* Turn the server's error into a failure, and free the result. */
static Observation
observation_of_error(PGresult *result)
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

/*
 * Wait for the results of the query that has been sent, and return the last.  "was_sent" is what
 * PQsendQuery() returned.
 */
static Observation
collect(bool was_sent)
{
	time_t deadline = time(NULL) + ANSWER_SECONDS;
	PGresult *last = NULL;
	PGresult *next;
	bool in_time = true;

	Assert(connection != NULL);
	while (was_sent && (in_time = await_result(deadline)) && (next = PQgetResult(connection)) != NULL)
	{
		PQclear(last);
		last = next;
	}
	if (in_time && last != NULL && PQstatus(connection) == CONNECTION_OK)
		return result_is_good(last) ? (Observation){.result = last, .is_reachable = true} : observation_of_error(last);
	PQclear(last);
	return disconnect(in_time ? PQerrorMessage(connection) : "the server does not answer");
}

static bool
open_connection(void)
{
	setenv("PGCONNECT_TIMEOUT", CONNECT_SECONDS, false);
	connection = try_to_connect();

	/* Never ask for a password again. */
	connection_option('w', NULL);
	PQsetNoticeProcessor(connection, ignore_notice, NULL);
	return PQstatus(connection) == CONNECTION_OK;
}

/* Close the connection if the server has closed its end since the last query, as in a restart. */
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
