/*
 * status.c
 *	  dtctl status: the lag and the state of everything, and what is wrong.
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "lib/stringinfo.h"

#include "bin/dtctl/dtctl.h"
#include "bin/dtctl/observer.h"

#define OPTION_WATCH 1
#define OPTION_JSON 2
#define OPTION_INTERVAL 3

/* Spaces between columns. */
#define GAP 2

/*
 * Whether all is well, and the whole report as JSON.  Problems of severity INFO are only advice,
 * and do not count.
 */
static const char *const json_query =
	"WITH problems AS (SELECT * FROM dynamic_tables.health()), "
	"verdict AS (SELECT NOT EXISTS (SELECT FROM problems WHERE severity <> 'INFO') AS healthy) "
	"SELECT healthy, jsonb_build_object('reachable', true, 'healthy', healthy, 'database', current_database(), "
	"  'time', now(), 'problems', (SELECT coalesce(jsonb_agg(problems), '[]') FROM problems), "
	"  'objects', dynamic_tables.graph('json')::jsonb -> 'nodes', "
	"  'refreshing', (SELECT coalesce(jsonb_agg(p), '[]') FROM dynamic_tables.refresh_progress AS p)) "
	"FROM verdict";

static const char *const objects_query =
	"SELECT object AS \"NAME\", lower(replace(kind, '_', ' ')) AS \"KIND\", state AS \"STATE\", "
	"  dynamic_tables._brief(current_lag) AS \"LAG\", target_lag AS \"TARGET\", "
	"  (SELECT concat_ws(' ', lower(phase), CASE phase WHEN 'WRITING' THEN rows_written || ' of ' || rows_computed "
	"            ELSE source_rows_read || ' of about ' || source_rows_estimate END || ' rows') "
	"   FROM dynamic_tables.refresh_progress WHERE 'r' || relid = id LIMIT 1) AS \"NOW\" "
	"FROM dynamic_tables.lineage WHERE state IS NOT NULL ORDER BY kind, object";

static const char *const problems_query = "SELECT severity, object, message, hint FROM dynamic_tables.health()";

void
status_help(void)
{
	printf("      --watch              report again and again, until interrupted\n"
		   "      --interval=SECONDS   time between reports (default: 2)\n"
		   "      --json               print each report as one line of JSON\n"
		   "\nThe exit status is 0 if all is well, 1 if not, and 2 if the database is unreachable.\n");
}

/*
 * Append text with its control characters escaped, so that a name or a message cannot command the
 * terminal.  Returns its width on the screen.
 */
static int
append_printable(StringInfo out, const char *text)
{
	int encoding = pg_char_to_encoding("UTF8");
	int width = 0;

	for (const char *c = text; *c != '\0'; c += PQmblenBounded(c, encoding))
	{
		int start = out->len;
		int length = PQmblenBounded(c, encoding);
		int columns = length == PQmblen(c, encoding) ? PQdsplen(c, encoding) : -1;

		if (*c == '\n')
			appendStringInfoString(out, "\\n");
		else if (columns < 0)
			appendStringInfo(out, "\\x%02X", (unsigned char) c[length - 1]);
		else
			appendBinaryStringInfo(out, c, length);
		width += columns < 0 ? out->len - start : columns;
	}
	return width;
}

/* Row -1 is the heading. */
static const char *
cell(const PGresult *result, int row, int column)
{
	return row < 0 ? PQfname(result, column) : PQgetvalue(result, row, column);
}

/* The width of a column with its heading, or 0 if all its values are empty, so that it is left out. */
static int
column_width(const PGresult *result, int column)
{
	StringInfoData scratch;
	int widest = 0;

	initStringInfo(&scratch);
	for (int row = 0; row < PQntuples(result); row++)
	{
		int width = append_printable(&scratch, cell(result, row, column));

		widest = Max(widest, width);
		resetStringInfo(&scratch);
	}
	pfree(scratch.data);
	return widest == 0 ? 0 : Max(widest, (int) strlen(PQfname(result, column)));
}

static void
append_table(StringInfo out, const PGresult *result)
{
	int *widths = pg_malloc(PQnfields(result) * sizeof(int));

	for (int column = 0; column < PQnfields(result); column++)
		widths[column] = column_width(result, column);
	for (int row = -1; row < PQntuples(result); row++)
	{
		int padding = 0;

		for (int column = 0; column < PQnfields(result); column++)
		{
			const char *text = cell(result, row, column);

			if (widths[column] > 0 && *text != '\0')
			{
				appendStringInfoSpaces(out, padding);
				padding = -append_printable(out, text);
			}
			padding += widths[column] > 0 ? widths[column] + GAP : 0;
		}
		appendStringInfoChar(out, '\n');
	}
	pg_free(widths);
}

/* Append the rows of problems_query.  Returns the exit status, as the functions below do too. */
static int
append_problems(StringInfo out, const PGresult *problems)
{
	static const char *const endings[] = {" ", ": ", "\n    ", "\n"};
	int status = EXIT_SUCCESS;

	for (int row = 0; row < PQntuples(problems); row++)
	{
		appendStringInfoChar(out, '\n');
		for (int column = 0; column < (int) lengthof(endings); column++)
		{
			append_printable(out, cell(problems, row, column));
			appendStringInfoString(out, endings[column]);
		}
		if (strcmp(cell(problems, row, 0), "INFO") != 0)
			status = EXIT_FAILURE;
	}
	if (status == EXIT_SUCCESS)
		appendStringInfoString(out, "\nAll is well.\n");
	return status;
}

static int
failure_status(const Observation *observation)
{
	return observation->is_reachable ? EXIT_FAILURE : EXIT_BAD_CONNECTION;
}

static int
append_failure(StringInfo out, const Observation *observation)
{
	appendStringInfo(out, "%s: %s\n", observation->is_reachable ? "The status cannot be read" : "The database is unreachable",
					 observation->error);
	return failure_status(observation);
}

static int
report_as_text(StringInfo out)
{
	Observation objects = observe(objects_query, NULL);
	Observation problems = {0};
	int status;

	if (objects.result == NULL)
		status = append_failure(out, &objects);
	else
	{
		if (PQntuples(objects.result) > 0)
			append_table(out, objects.result);
		else
			appendStringInfoString(out, "This role sees no dynamic tables, streams, tasks or pipes.\n");
		problems = observe(problems_query, NULL);
		status = problems.result != NULL ? append_problems(out, problems.result) : append_failure(out, &problems);
	}
	observation_free(&objects);
	observation_free(&problems);
	return status;
}

static void
append_json_string(StringInfo out, const char *text)
{
	appendStringInfoChar(out, '"');
	for (const char *c = text; *c != '\0'; c++)
	{
		if ((unsigned char) *c < ' ' || *c == '"' || *c == '\\')
			appendStringInfo(out, "\\u%04x", *c);
		else
			appendStringInfoChar(out, *c);
	}
	appendStringInfoChar(out, '"');
}

static int
report_as_json(StringInfo out)
{
	Observation report = observe(json_query, NULL);
	int status;

	if (report.result != NULL)
	{
		appendStringInfo(out, "%s\n", cell(report.result, 0, 1));
		status = *cell(report.result, 0, 0) == 't' ? EXIT_SUCCESS : EXIT_FAILURE;
	}
	else
	{
		appendStringInfo(out, "{\"reachable\": %s, \"healthy\": false, \"error\": ", report.is_reachable ? "true" : "false");
		append_json_string(out, report.error);
		appendStringInfoString(out, "}\n");
		status = failure_status(&report);
	}
	observation_free(&report);
	return status;
}

/*
 * Print one report, and return the exit status.  The screen is cleared only when the report is
 * ready, so it does not flicker.
 */
static int
print_report(bool as_json, bool is_watching)
{
	StringInfoData out;
	int status;

	initStringInfo(&out);
	status = as_json ? report_as_json(&out) : report_as_text(&out);
	if (is_watching && !as_json)
		fputs(isatty(STDOUT_FILENO) ? "\033[H\033[2J" : "\n", stdout);
	if (fputs(out.data, stdout) == EOF || fflush(stdout) != 0)
		pg_fatal("could not write the report: %m");
	pfree(out.data);
	return status;
}

int
status_main(int argc, char **argv)
{
	static const struct option options[] = {
		{"watch", no_argument, NULL, OPTION_WATCH},
		{"json", no_argument, NULL, OPTION_JSON},
		{"interval", required_argument, NULL, OPTION_INTERVAL},
		{NULL},
	};
	bool is_watching = false;
	bool as_json = false;
	int interval = 2;
	int option;

	while ((option = next_option(argc, argv, "", options)) != -1)
	{
		is_watching |= option == OPTION_WATCH;
		as_json |= option == OPTION_JSON;
		if (option == OPTION_INTERVAL)
			interval = integer_option("--interval", optarg, 1, 86400);
	}
	if (optind < argc)
		usage_error("too many command-line arguments (first is \"%s\")", argv[optind]);

	for (;;)
	{
		int status = print_report(as_json, is_watching);

		if (!is_watching)
			return status;
		sleep(interval);
	}
}
