/*
 * output.c
 *	  PostgreSQL text that remembers where in the script it came from.
 *
 * Translation moves, wraps and repeats pieces of text.  So that an error can be traced back
 * through all that, positions in the script travel in the text itself, as "marks" of the form
 * "\1line column\2", which are taken out last.  An empty mark stands for a \1 that the user wrote.
 * All SQL text in this folder is marked, unless a comment says otherwise.
 */
#include "postgres.h"

#include "common/keywords.h"
#include "mb/pg_wchar.h"
#include "parser/parser.h"
#include "utils/builtins.h"

#include "util/attempt.h"
#include "snowflake/syntax/output.h"
#include "snowflake/syntax/report.h"

#define MARK_START '\1'
#define MARK_END '\2'

char *
sql_at(const Token *token, const char *sql)
{
	return psprintf("%c%d %d%c%s", MARK_START, token->line, token->column, MARK_END, sql);
}

char *
sql_plain(const char *text)
{
	StringInfoData out;

	if (strchr(text, MARK_START) == NULL)
		return pstrdup(text);
	initStringInfo(&out);
	for (; *text != '\0'; text++)
	{
		appendStringInfoChar(&out, *text);
		if (*text == MARK_START)
			appendStringInfoChar(&out, MARK_END);
	}
	return out.data;
}

char *
sql_literal(const char *value)
{
	return sql_plain(quote_literal_cstr(value));
}

char *
sql_name(const char *name)
{
	return sql_plain(quote_identifier(name));
}

char *
sql_token(const Token *token)
{
	if (token_is(token, ","))
		return pstrdup(token->source);

	/* Without standard_conforming_strings, a backslash could carry '...' or N'...' past its end. */
	if (token->kind == TOKEN_STRING && strchr("'nN", *token->source) != NULL && strchr(token->source, '\\') != NULL)
		return sql_at(token, sql_literal(token->value));
	return sql_at(token, sql_plain(token->source));
}

char *
sql_identifier(const Token *token)
{
	int keyword = token->kind == TOKEN_WORD ? ScanKeywordLookup(token->value, &ScanKeywords) : -1;

	if (keyword >= 0 && ScanKeywordCategories[keyword] >= TYPE_FUNC_NAME_KEYWORD)
		return sql_at(token, sql_name(token->value));
	return sql_token(token);
}

char *
sql_dollar_quoted(const char *sql)
{
	/*
	 * Add the "$" with which the closing tag begins, since that could complete a tag at the end of
	 * the text.
	 */
	char *text = psprintf("%s$", sql_unmarked(sql));
	const char *tag = "$$";

	for (int i = 1; strstr(text, tag) != NULL; i += 1 + i / 8)
		tag = psprintf("$q%d$", i);
	return psprintf("%s%s%s", tag, sql, tag);
}

/* Move past any marks, and set *found to the position in the last of them. */
static const char *
skip_marks(const char *sql, ScriptPosition *found)
{
	while (sql[0] == MARK_START && sql[1] != MARK_END)
	{
		char *end;

		found->line = (int) strtol(sql + 1, &end, 10);
		found->column = (int) strtol(end, &end, 10);
		Assert(*end == MARK_END);
		sql = end + 1;
	}
	return sql;
}

static bool
is_word_character(char c)
{
	return isalnum((unsigned char) c) || IS_HIGHBIT_SET(c) || (c != '\0' && strchr("_$'\"", c) != NULL);
}

void
sql_add(StringInfo out, const char *space, const char *sql)
{
	ScriptPosition found;

	if (*space != '\0')
		appendStringInfoString(out, strchr(space, MARK_START) != NULL ? sql_plain(space) : space);
	else if (out->len > 0 && is_word_character(out->data[out->len - 1]) && is_word_character(*skip_marks(sql, &found)))
		appendStringInfoChar(out, ' ');
	appendStringInfoString(out, sql);
}

void
sql_add_token(StringInfo out, const Token *token)
{
	sql_add(out, token->space, sql_token(token));
}

void
sql_add_item(StringInfo out, const char *separator, const char *sql)
{
	if (*sql != '\0')
		sql_add(out, out->len > 0 ? separator : "", sql);
}

char *
sql_verbatim(TokenSpan span)
{
	StringInfoData out;

	initStringInfo(&out);
	for (const Token *token = span.first; token < span.end; token++)
		sql_add(&out, token > span.first ? token->space : "", sql_token(token));
	return out.data;
}

char *
sql_unmarked(const char *sql)
{
	StringInfoData out;
	ScriptPosition found;

	initStringInfo(&out);
	while (*(sql = skip_marks(sql, &found)) != '\0')
	{
		appendStringInfoChar(&out, *sql);
		sql += *sql == MARK_START ? 2 : 1;
	}
	return out.data;
}

ScriptPosition
sql_locate(const char *sql, int position, const char *internal_query, int internal_position)
{
	const char *text = sql_unmarked(sql);
	const char *inner = internal_query != NULL ? strstr(text, internal_query) : NULL;
	ScriptPosition found = {0};
	long offset = 0;

	if (inner != NULL)
		offset = inner - text + pg_mbcharcliplen(inner, (int) strlen(inner), Max(internal_position - 1, 0));
	else if (position > 0)
		offset = pg_mbcharcliplen(text, (int) strlen(text), position - 1);
	if (offset == 0 && sql[0] == MARK_START && sql[1] != MARK_END)
	{
		(void) skip_marks(psprintf("%.*s", (int) (strchr(sql, MARK_END) + 1 - sql), sql), &found);
		return found;
	}
	while (*(sql = skip_marks(sql, &found)) != '\0' && offset-- > 0)
		sql += *sql == MARK_START ? 2 : 1;
	return found;
}

void
sql_run_located(const char *sql, void (*run)(const char *text, void *argument), void *argument)
{
	MemoryContext context = CurrentMemoryContext;
	char *text = sql_unmarked(sql);
	ErrorContextCallback callback = {error_context_stack, error_locate_in, text};

	PG_TRY();
	{
		error_context_stack = &callback;
		run(text, argument);
	}
	PG_CATCH();
	{
		ErrorData *error;
		ScriptPosition found;

		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		found = sql_locate(sql, 0, error->internalquery, error->internalpos);
		error->message = psprintf("%s" SF_POSITION_FORMAT, error->message, found.line, found.column);
		ReThrowError(error);
	}
	PG_END_TRY();
}

static void
parse(const char *text, void *argument)
{
	(void) raw_parser(text, RAW_PARSE_DEFAULT);
}

const char *
sql_check_syntax(const char *sql)
{
	sql_run_located(sql, parse, NULL);
	return sql;
}
