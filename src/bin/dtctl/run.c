/*
 * run.c
 *	  dtctl run: run a Snowflake script, committing each statement.
 *
 * The server translates one statement at a time (see snowflake/script.c), and this program sends
 * the translation back as a statement of its own.  So transactions begin and end as they do in
 * Snowflake.
 *
 * A script needs one session from start to end, but a pooler may give the session to another
 * client whenever no transaction is open.  So behind a pooler a transaction is always open: we
 * begin the first, and the server follows each COMMIT with a BEGIN.  We disconnect inside the last
 * transaction.  The pooler then ends the session, and with it all that the script has set.
 */
#include "postgres_fe.h"

#include "lib/stringinfo.h"

#include "bin/dtctl/connection.h"
#include "bin/dtctl/dtctl.h"

static bool is_pooled;

static char *
read_script(const char *path)
{
	FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
	StringInfoData script;
	char buffer[8192];
	size_t length;

	if (file == NULL)
		pg_fatal("could not open file \"%s\": %m", path);
	initStringInfo(&script);
	while ((length = fread(buffer, 1, sizeof(buffer), file)) > 0)
		appendBinaryStringInfo(&script, buffer, (int) length);
	if (ferror(file))
		pg_fatal("could not read file \"%s\": %m", path);
	if (strlen(script.data) != (size_t) script.len)
		pg_fatal("file \"%s\" has a zero byte, so it is not text in UTF-8", path);
	fclose(file);
	return script.data;
}

static void
print_notice(void *argument, const PGresult *notice)
{
	const char *detail = PQresultErrorField(notice, PG_DIAG_MESSAGE_DETAIL);
	const char *hint = PQresultErrorField(notice, PG_DIAG_MESSAGE_HINT);

	fprintf(stderr, "%s:  %s\n", PQresultErrorField(notice, PG_DIAG_SEVERITY), PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY));
	if (detail != NULL)
		fprintf(stderr, "DETAIL:  %s\n", detail);
	if (hint != NULL)
		fprintf(stderr, "HINT:  %s\n", hint);
}

static void
print_rows(const PGresult *result)
{
	PQprintOpt options = {.header = true, .align = true, .fieldSep = "|"};

	PQprint(stdout, result, &options);
	fflush(stdout);
}

/*
 * Ask the server where in the script an error is.  Returns text such as " (line 1, column 1)", or
 * else "".  This rolls back the failed transaction.
 */
static const char *
position_of_error(PGconn *connection, const PGresult *failure)
{
	const char *fields[] = {PQresultErrorField(failure, PG_DIAG_STATEMENT_POSITION),
							PQresultErrorField(failure, PG_DIAG_INTERNAL_QUERY),
							PQresultErrorField(failure, PG_DIAG_INTERNAL_POSITION)};
	PGresult *position;

	if (PQtransactionStatus(connection) != PQTRANS_IDLE)
		PQclear(PQexec(connection, is_pooled ? "ROLLBACK; BEGIN" : "ROLLBACK"));
	position = PQexecParams(connection, "SELECT dynamic_tables._locate_error($1, $2, $3)", lengthof(fields), NULL, fields, NULL, NULL, 0);
	return result_is_good(position) ? PQgetvalue(position, 0, 0) : "";
}

/*
 * Report a failure and exit.  "needs_position" is false if the message already tells the position
 * in the script.
 */
static void __attribute__((noreturn))
fail(PGconn *connection, const PGresult *failure, bool needs_position)
{
	const char *message = PQresultErrorField(failure, PG_DIAG_MESSAGE_PRIMARY);
	const char *detail = PQresultErrorField(failure, PG_DIAG_MESSAGE_DETAIL);
	const char *hint = PQresultErrorField(failure, PG_DIAG_MESSAGE_HINT);
	const char *sqlstate = PQresultErrorField(failure, PG_DIAG_SQLSTATE);

	if (PQstatus(connection) != CONNECTION_OK || message == NULL)
	{
		report_failure(connection, failure);
		exit(EXIT_BAD_CONNECTION);
	}
	pg_log_error("%s%s", message, needs_position ? position_of_error(connection, failure) : "");
	if (detail != NULL)
		pg_log_error_detail("%s", detail);
	if (hint != NULL)
		pg_log_error_hint("%s", hint);
	else if (is_pooled && sqlstate != NULL && (strcmp(sqlstate, "25001") == 0 || strcmp(sqlstate, "2D000") == 0))
		pg_log_error_hint("Behind a pooler, each statement runs in a transaction block. Connect directly for this one.");
	exit(EXIT_BAD_INPUT);
}

/* Returns false at the end of the script. */
static bool
run_next_statement(PGconn *connection)
{
	PGresult *next = PQexec(connection, "SELECT sql, shows_rows FROM dynamic_tables._next_statement()");
	PGresult *result;

	if (!result_is_good(next))
		fail(connection, next, false);
	if (PQgetisnull(next, 0, 0))
		return false;

	/* Several statements in one query are one transaction. */
	result = PQexec(connection, PQgetvalue(next, 0, 0));
	if (PQresultStatus(result) == PGRES_COPY_IN || PQresultStatus(result) == PGRES_COPY_OUT)
		pg_fatal("a script cannot COPY to or from the client");
	if (!result_is_good(result))
		fail(connection, result, true);
	if (PQresultStatus(result) == PGRES_TUPLES_OK && *PQgetvalue(next, 0, 1) == 't')
		print_rows(result);
	PQclear(result);
	PQclear(next);
	return true;
}

/*
 * A pooler makes up the process ID that it gives a client at connection, so that ID is not the
 * backend's.
 */
static bool
is_behind_pooler(PGconn *connection)
{
	PGresult *result = query_or_exit(connection, "SELECT pg_catalog.pg_backend_pid()", 0, NULL);
	bool differs = strtol(PQgetvalue(result, 0, 0), NULL, 10) != PQbackendPID(connection);

	PQclear(result);
	return differs;
}

/*
 * Exit unless the server knows how to commit behind a pooler.  Its first statement is then a
 * commit, which need not be sent.  An older extension would run the whole script in our open
 * transaction, and commit nothing.
 */
static void
require_server_commits(PGconn *connection)
{
	PGresult *first = query_or_exit(connection, "SELECT sql LIKE '%COMMIT; BEGIN' FROM dynamic_tables._next_statement()", 0, NULL);

	if (*PQgetvalue(first, 0, 0) != 't')
		pg_fatal("the server's dynamic_tables is too old to run a script through a connection pooler");
	PQclear(first);
}

int
run_main(int argc, char **argv)
{
	const char *script;
	PGconn *connection;

	(void) next_option(argc, argv, "", NULL);
	if (argc - optind != 1)
		usage_error("give one file, or \"-\" for standard input");
	script = read_script(argv[optind]);

	connection = connect_or_exit();
	PQsetNoticeReceiver(connection, print_notice, NULL);
	is_pooled = is_behind_pooler(connection);
	if (is_pooled)
		PQclear(query_or_exit(connection, "BEGIN", 0, NULL));
	PQclear(query_or_exit(connection, "SELECT dynamic_tables._open_script($1)", 1, &script));
	if (is_pooled)
		require_server_commits(connection);
	while (run_next_statement(connection))
		continue;
	if (!is_pooled && PQtransactionStatus(connection) != PQTRANS_IDLE)
		pg_log_warning("the script ends inside a transaction, which is rolled back");
	PQfinish(connection);
	return EXIT_SUCCESS;
}
