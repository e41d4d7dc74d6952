/*
 * connection.c
 *	  Connect to the database as psql does.
 */
#include "postgres_fe.h"

#include "common/string.h"

#include "bin/dtctl/connection.h"
#include "bin/dtctl/dtctl.h"

static const char *dbname;
static const char *host;
static const char *port;
static const char *user;
static const char *password;
static bool never_prompt;
static bool always_prompt;

bool
connection_option(int option, const char *value)
{
	switch (option)
	{
		case 'd':
			dbname = value;
			return true;
		case 'h':
			host = value;
			return true;
		case 'p':
			port = value;
			return true;
		case 'U':
			user = value;
			return true;
		case 'w':
		case 'W':
			never_prompt = option == 'w';
			always_prompt = option == 'W';
			return true;
		default:
			return false;
	}
}

static PGconn *
connect_once(void)
{
	/* A connection string in dbname overrides what comes before it. */
	const char *keywords[] = {"host", "port", "user", "password", "dbname",
							  "fallback_application_name", "client_encoding", NULL};
	const char *values[] = {host, port, user, password, dbname, "dtctl", "UTF8", NULL};
	PGconn *connection = PQconnectdbParams(keywords, values, true);

	if (connection == NULL)
		pg_fatal("out of memory");
	return connection;
}

PGconn *
try_to_connect(void)
{
	PGconn *connection;

	if (always_prompt && password == NULL)
		password = simple_prompt("Password: ", false);
	connection = connect_once();
	if (PQstatus(connection) == CONNECTION_BAD && PQconnectionNeedsPassword(connection) &&
		password == NULL && !never_prompt)
	{
		password = simple_prompt(psprintf("Password for user %s: ", PQuser(connection)), false);
		PQfinish(connection);
		connection = connect_once();
	}
	return connection;
}

PGconn *
connect_or_exit(void)
{
	PGconn *connection = try_to_connect();

	if (PQstatus(connection) != CONNECTION_OK)
	{
		report_failure(connection, NULL);
		exit(EXIT_BAD_CONNECTION);
	}
	return connection;
}

bool
result_is_good(const PGresult *result)
{
	return PQresultStatus(result) == PGRES_TUPLES_OK || PQresultStatus(result) == PGRES_COMMAND_OK;
}

void
report_failure(PGconn *connection, const PGresult *result)
{
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
	const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
	const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
	const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);

	pg_log_error("%s", message ? message : PQerrorMessage(connection));
	if (detail != NULL)
		pg_log_error_detail("%s", detail);
	if (hint != NULL)
		pg_log_error_hint("%s", hint);
	else if (sqlstate != NULL && strcmp(sqlstate, "3F000") == 0 &&
			 message != NULL && strstr(message, "\"dynamic_tables\"") != NULL)
		pg_log_error_hint("Run CREATE EXTENSION dynamic_tables in database \"%s\".", PQdb(connection));
}

PGresult *
query_or_exit(PGconn *connection, const char *sql, int count, const char *const *parameters)
{
	PGresult *result = PQexecParams(connection, sql, count, NULL, parameters, NULL, NULL, 0);

	if (!result_is_good(result))
	{
		report_failure(connection, result);
		exit(PQstatus(connection) == CONNECTION_OK ? EXIT_FAILURE : EXIT_BAD_CONNECTION);
	}
	return result;
}
