/*
 * redact.c
 *	  Keep the statements that carry a model's key out of the server's log and pg_stat_activity.
 *
 * A statement is logged before it runs, and even when it cannot be parsed, so there is only its
 * text to go by.  Wherever the text of a report names create_model() or alter_model(), all the
 * arguments of that call are withheld, and so are the parameters of such a statement.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "pgstat.h"
#include "tcop/tcopprot.h"

#include "model/redact.h"

#define WITHHELD "<withheld>"
#define BEFORE_VALUE "'$"

/* The first parenthesis after the next mention of either function, or NULL. */
static const char *
next_arguments(const char *text)
{
	static const char *const names[] = {"create_model", "alter_model"};

	for (const char *c = text; c != NULL && *c != '\0'; c++)
		for (size_t i = 0; i < lengthof(names); i++)
		{
			const char *after;

			if ((char) pg_ascii_tolower(*c) != names[i][0] || pg_strncasecmp(c, names[i], strlen(names[i])) != 0)
				continue;
			after = c + strlen(names[i]);
			after += strspn(after, "\" \t\r\n");

			/* A comment may lie between, and hold anything. */
			if (strncmp(after, "/*", 2) == 0 || strncmp(after, "--", 2) == 0)
				return after;
			if (*after == '(' && after[1] != ')')
				return after;
		}
	return NULL;
}

/* Just past the parenthesis that closes the list; or the text's end, where quoting makes that unclear. */
static const char *
end_of_arguments(const char *c)
{
	const char *end = c + strlen(c);
	bool quoted = false;
	int depth = 0;

	for (; c < end; c++)
	{
		bool opens_comment = !quoted && (strncmp(c, "/*", 2) == 0 || strncmp(c, "--", 2) == 0);

		if (*c == '\\' || opens_comment || strncmp(c, "''", 2) == 0 || (!quoted && *c == '$' && !isdigit((unsigned char) c[1])))
			return end;
		quoted ^= *c == '\'';
		depth += quoted ? 0 : (*c == '(') - (*c == ')');
		if (depth == 0)
			return c + 1;
	}
	return end;
}

static char *
without_arguments(const char *text)
{
	StringInfoData result;

	initStringInfo(&result);
	for (const char *arguments; (arguments = next_arguments(text)) != NULL; text = end_of_arguments(arguments))
		appendStringInfo(&result, "%.*s(" WITHHELD ")", (int) (arguments - text), text);
	appendStringInfoString(&result, text);
	return result.data;
}

/* A parameter's value, or the token at which a syntax error was found. */
static void
withhold_values(char **field, const char *quotes)
{
	size_t kept;

	if (*field == NULL)
		return;
	if (next_arguments(*field) != NULL)
		*field = without_arguments(*field);
	kept = strcspn(*field, quotes);
	if ((*field)[kept] != '\0')
		*field = psprintf("%.*s" WITHHELD, (int) kept, *field);
}

static bool
carries_key(const ErrorData *report)
{
	return next_arguments(debug_query_string) != NULL || next_arguments(report->message) != NULL ||
		   next_arguments(report->detail) != NULL || next_arguments(report->detail_log) != NULL ||
		   next_arguments(report->context) != NULL || next_arguments(report->internalquery) != NULL;
}

/* The key may have been put in the wrong place, or in the wrong quotes. */
static bool
quotes_input(const ErrorData *report)
{
	return report->sqlerrcode == ERRCODE_SYNTAX_ERROR || report->sqlerrcode == ERRCODE_UNDEFINED_COLUMN ||
		   report->sqlerrcode == ERRCODE_INVALID_TEXT_REPRESENTATION || report->sqlerrcode == ERRCODE_INVALID_DATETIME_FORMAT ||
		   report->sqlerrcode == ERRCODE_NAME_TOO_LONG;
}

static void
redact(ErrorData *report)
{
	MemoryContext caller = MemoryContextSwitchTo(report->assoc_context);

	/* EXECUTE has the key among its own arguments, and the prepared statement as the detail. */
	if (next_arguments(report->message) != NULL)
		report->message = without_arguments(report->message);
	else
		withhold_values(&report->message, quotes_input(report) ? BEFORE_VALUE "\"" : BEFORE_VALUE);
	withhold_values(&report->detail, BEFORE_VALUE);
	withhold_values(&report->detail_log, BEFORE_VALUE);
	withhold_values(&report->context, BEFORE_VALUE);
	report->internalquery = NULL;
	report->internalpos = 0;
	report->hide_stmt = true;
	MemoryContextSwitchTo(caller);
}

void
redact_report(ErrorData *report)
{
	if (carries_key(report))
		redact(report);
}

void
redact_activity(void)
{
	char *statement = debug_query_string != NULL ? pstrdup(debug_query_string) : NULL;

	if (statement == NULL)
		return;
	if (next_arguments(statement) != NULL)
		statement = without_arguments(statement);
	else
		withhold_values(&statement, BEFORE_VALUE);
	pgstat_report_activity(STATE_RUNNING, statement);
}
