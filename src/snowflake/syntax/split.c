/*
 * split.c
 *	  Cut a script into statements, and pair the brackets in each.
 *
 * A semicolon ends a statement, unless it lies in a block (BEGIN ... END) that is written without
 * quotes around it.
 */
#include "postgres.h"

#include "snowflake/syntax/report.h"

/* The state of reading one statement. */
typedef struct Splitter
{
	Lexer *lexer;
	const char *start; /* of the statement's text */
	Token *tokens;
	int count;
	int room;					  /* how many tokens the array can hold */
	int open[SF_MAX_NESTING + 1]; /* the indexes of the brackets and CASEs that have yet to close */
	int depth;					  /* how many of those there are */
	int blocks;					  /* how many blocks are open */
	bool declaring;				  /* after the outermost DECLARE, and before its BEGIN */
} Splitter;

/* Does the span begin with the BEGIN of a block, rather than of a transaction? */
static bool
at_begin(TokenSpan span)
{
	return span_accept(&span, "begin") && !span_is_empty(span) &&
		   !span_at(span, ";|transaction|work|name|isolation|read|deferrable|not deferrable");
}

bool
split_at_block(TokenSpan span)
{
	return at_begin(span) || span_at(span, "declare");
}

static Token *
innermost(const Splitter *splitter)
{
	return splitter->depth > 0 ? &splitter->tokens[splitter->open[splitter->depth - 1]] : NULL;
}

/*
 * Give up the innermost open CASEs, and return the bracket around them, or NULL.  A CASE that is
 * still open at a closing bracket or semicolon is a statement, or a mistake that the parser will
 * find.
 */
static Token *
abandon_cases(Splitter *splitter)
{
	while (splitter->depth > 0 && innermost(splitter)->kind == TOKEN_WORD)
		splitter->depth--;
	return innermost(splitter);
}

static void
close_innermost(Splitter *splitter, const Token *closer)
{
	Token *opener = innermost(splitter);

	Assert(splitter->depth > 0 && closer > opener && opener->extent == 0);
	opener->extent = (int) (closer - opener);
	splitter->depth--;
}

/* Set is_field of the token that was just read, and the extent of the bracket or CASE that it closes. */
static void
pair(Splitter *splitter, Token *token)
{
	bool is_first = token == splitter->tokens;
	const Token *opener;

	token->is_field = token->kind == TOKEN_WORD && !is_first &&
					  (token_is(token - 1, ".") || (token_is(token - 1, ":") && *token->space == '\0'));
	if (token_is(token, "(|[|{") || (token_is(token, "case") && (is_first || !token_is(token - 1, "end"))))
	{
		sf_check_nesting(token, splitter->depth + 1);
		Assert(splitter->depth < (int) lengthof(splitter->open));
		splitter->open[splitter->depth++] = (int) (token - splitter->tokens);
	}
	else if (token_is(token, "end") && splitter->depth > 0 && innermost(splitter)->kind == TOKEN_WORD)
		close_innermost(splitter, token);
	else if (token_is(token, ")|]|}"))
	{
		opener = abandon_cases(splitter);
		if (opener == NULL || *opener->value != (*token->value == ')' ? '(' : *token->value - 2))
			sf_error(token, ERRCODE_SYNTAX_ERROR, psprintf("syntax error: unmatched \"%s\"", token->source), NULL);
		close_innermost(splitter, token);
	}
	else if ((token->kind == TOKEN_END || token_is(token, ";")) && (opener = abandon_cases(splitter)) != NULL)
		sf_error(opener, ERRCODE_SYNTAX_ERROR, psprintf("syntax error: \"%s\" is not closed", opener->source), NULL);
}

/*
 * Read tokens up to and with the next semicolon or TOKEN_END, and return those before it.  This
 * may move the array.
 */
static TokenSpan
read_to_semicolon(Splitter *splitter)
{
	int first = splitter->count;
	Token *token;

	do
	{
		if (splitter->count == splitter->room)
		{
			splitter->room = Max(16, splitter->room * 2);
			token = palloc_extended(splitter->room * sizeof(Token), MCXT_ALLOC_HUGE);
			if (splitter->count > 0)
				memcpy(token, splitter->tokens, splitter->count * sizeof(Token));
			splitter->tokens = token;
		}
		token = &splitter->tokens[splitter->count++];
		*token = lexer_next(splitter->lexer);
		if (splitter->lexer->next - splitter->start > SF_MAX_STATEMENT_MB * 1024L * 1024L)
			sf_error(splitter->tokens, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
					 psprintf("the statement exceeds the limit of %d MB", SF_MAX_STATEMENT_MB), NULL);
		pair(splitter, token);
	} while (token->kind != TOKEN_END && !token_is(token, ";"));
	Assert(splitter->depth == 0);
	return (TokenSpan){splitter->tokens + first, token};
}

/* The part of a statement from where its first block begins.  Empty if it has no block. */
static TokenSpan
find_block(TokenSpan span)
{
	if (split_at_block(span))
		return span;
	if (!span_accept(&span, "create|alter"))
		return (TokenSpan){span.end, span.end};
	while (!span_is_empty(span) && !span_at(span, "begin atomic"))
		if (token_is(span_next(&span), "as") && split_at_block(span))
			break;
	return span;
}

/* Count the blocks that the span opens and closes. */
static void
count_blocks(Splitter *splitter, TokenSpan span)
{
	while (!span_is_empty(span))
	{
		if (at_begin(span))
			splitter->declaring = false;
		if (at_begin(span) || (span_at(span, "case") && span.first->extent == 0))
			splitter->blocks++;
		else if (span_at(span, "end") && !span_at(span, "end if|end for|end while|end loop|end repeat"))
			splitter->blocks--;
		if (!span_accept(&span, "end case"))
			(void) span_next(&span);
	}
}

bool
split_next_statement(Lexer *lexer, TokenSpan *statement)
{
	Splitter splitter;
	TokenSpan part;

	do
	{
		splitter = (Splitter){.lexer = lexer, .start = lexer->next};
		part = read_to_semicolon(&splitter);
	} while (span_is_empty(part) && part.end->kind != TOKEN_END);

	part = find_block(part);
	splitter.declaring = span_at(part, "declare");
	count_blocks(&splitter, part);
	while ((splitter.blocks > 0 || splitter.declaring) && part.end->kind != TOKEN_END)
	{
		part = read_to_semicolon(&splitter);
		count_blocks(&splitter, part);
	}
	Assert(part.end == &splitter.tokens[splitter.count - 1]);
	*statement = (TokenSpan){splitter.tokens, part.end};
	return !span_is_empty(*statement);
}

TokenSpan
split_string(const Token *string)
{
	Lexer lexer = lexer_open_string(string);
	Splitter splitter = {.lexer = &lexer, .start = lexer.next};
	const Token *end;

	do
		end = read_to_semicolon(&splitter).end;
	while (end->kind != TOKEN_END);
	while (end > splitter.tokens && token_is(end - 1, ";"))
		end--;
	return (TokenSpan){splitter.tokens, end};
}
