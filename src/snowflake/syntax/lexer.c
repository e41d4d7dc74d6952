/*
 * lexer.c
 *	  Cut a script into tokens.
 *
 * PostgreSQL's scanner does not serve: it knows neither "//" comments nor
 * backslashes in plain strings, and its comments nest.  Its own kinds of
 * string are recognised, so that its statements pass through.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "parser/scansup.h"

#include "snowflake/syntax/report.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define NO_BREAK_SPACE "\xC2\xA0"

#define starts_with(text, prefix) (strncmp(text, prefix, sizeof(prefix) - 1) == 0)
#define is_digit(c) ((c) >= '0' && (c) <= '9')
#define is_one_of(c, set) ((c) != '\0' && strchr(set, c) != NULL)

/*
 * The length of a byte order mark or no-break space at "text", or 0.  Scripts copied from web
 * pages have them.
 */
static int
unicode_space_length(const char *text)
{
	if (GetDatabaseEncoding() != PG_UTF8 && GetDatabaseEncoding() != PG_SQL_ASCII)
		return 0;
	if (starts_with(text, BYTE_ORDER_MARK))
		return 3;
	return starts_with(text, NO_BREAK_SPACE) ? 2 : 0;
}

static bool
starts_word(const char *text)
{
	char lower = (char) (*text | 0x20);

	if (IS_HIGHBIT_SET(*text))
		return unicode_space_length(text) == 0;
	return (lower >= 'a' && lower <= 'z') || *text == '_';
}

static const char *
word_end(const char *text, bool with_dollars)
{
	while (starts_word(text) || is_digit(*text) || (with_dollars && *text == '$'))
		text++;
	return text;
}

static bool
starts_line_comment(const char *text)
{
	return starts_with(text, "--") || starts_with(text, "//");
}

/* Move the lexer on to "to", counting lines and characters. */
static void
advance(Lexer *lexer, const char *to)
{
	Assert(to >= lexer->next);
	while (lexer->next < to)
	{
		const char *c = lexer->next;

		if (*c == '\n' || (*c == '\r' && c[1] != '\n'))
		{
			lexer->line++;
			lexer->column = 0;
		}
		lexer->column++;
		lexer->next += pg_encoding_mblen(GetDatabaseEncoding(), c);
	}
	lexer->next = to;
}

static void __attribute__((noreturn))
fail(const Lexer *lexer, const char *message)
{
	sf_error(&(Token){.line = lexer->line, .column = lexer->column}, ERRCODE_SYNTAX_ERROR, message, NULL);
}

static const char *
copy_block_comment(const Lexer *lexer, StringInfo space)
{
	const char *end = strstr(lexer->next + 2, "*/");
	char *comment;

	if (end == NULL)
		fail(lexer, "unterminated /* comment");
	comment = pnstrdup(lexer->next, end + 2 - lexer->next);

	/* PostgreSQL's comments nest, so a comment with a second opening in it would not end.  Leave it out. */
	appendStringInfoString(space, strstr(comment + 2, "/*") != NULL ? " " : comment);
	return end + 2;
}

static const char *
read_space(Lexer *lexer)
{
	static const char blanks[] = " \t\n\r\f\v";
	StringInfoData space = {0};
	const char *text = lexer->next;

	while (is_one_of(*text, blanks) || unicode_space_length(text) > 0 || starts_line_comment(text) || starts_with(text, "/*"))
	{
		if (space.data == NULL)
			space = (StringInfoData){.data = palloc0(8), .maxlen = 8};
		if (starts_line_comment(text))
		{
			int length = (int) strcspn(text, "\r\n");

			appendStringInfo(&space, "--%.*s", length - 2, text + 2);
			text += length;
		}
		else if (*text == '/')
			text = copy_block_comment(lexer, &space);
		else if (IS_HIGHBIT_SET(*text))
		{
			appendStringInfoChar(&space, ' ');
			text += unicode_space_length(text);
		}
		else
		{
			if (!starts_with(text, "\r\n"))
				appendStringInfoChar(&space, is_one_of(*text, "\r\f\v") ? '\n' : *text);
			text++;
		}
		advance(lexer, text);
	}
	return space.data != NULL ? space.data : "";
}

/*
 * Append the character that a number of "digits" digits stands for.  Returns what follows them, or
 * NULL if there are too few.
 */
static const char *
decode_code_point(const Lexer *lexer, const char *text, int digits, int base, StringInfo value)
{
	unsigned char encoded[MAX_UNICODE_EQUIVALENT_STRING + 1];
	char *number = pnstrdup(text, digits);
	pg_wchar code;

	if ((int) strspn(number, base == 8 ? "01234567" : "0123456789abcdefABCDEF") != digits)
		return NULL;
	code = (pg_wchar) strtol(number, NULL, base);
	if (code == 0 || is_utf16_surrogate_first(code) || is_utf16_surrogate_second(code))
		fail(lexer, "a string cannot hold a zero or a surrogate character");
	pg_unicode_to_server(code, encoded);
	appendStringInfoString(value, (char *) encoded);
	return text + digits;
}

/*
 * Decode the escape whose backslash comes just before "text", and return what follows it.  A
 * backslash that begins no escape stays, as regular expressions need.
 */
static const char *
decode_escape(const Lexer *lexer, const char *text, StringInfo value)
{
	static const char letters[] = "'\"\\bfnrt";
	static const char meanings[] = "'\"\\\b\f\n\r\t";
	const char *end;

	if (is_one_of(*text, letters))
	{
		appendStringInfoChar(value, meanings[strchr(letters, *text) - letters]);
		return text + 1;
	}
	if (*text == 'x' || *text == 'u')
		end = decode_code_point(lexer, text + 1, *text == 'x' ? 2 : 4, 16, value);
	else
		end = decode_code_point(lexer, text, 3, 8, value);
	if (end != NULL)
		return end;
	appendStringInfoChar(value, '\\');
	return text;
}

static const char *
read_quoted(const Lexer *lexer, const char *text, bool has_escapes, Token *token)
{
	char quote = *text++;
	StringInfoData value = {.data = palloc0(16), .maxlen = 16};

	while (*text != quote || text[1] == quote)
	{
		if (*text == '\0')
			fail(lexer, quote == '"' ? "unterminated quoted name" : "unterminated string");
		if (*text == '\\' && has_escapes)
			text = decode_escape(lexer, text + 1, &value);
		else
		{
			appendStringInfoChar(&value, *text);
			text += *text == quote ? 2 : 1;
		}
	}
	token->kind = quote == '"' ? TOKEN_QUOTED_NAME : TOKEN_STRING;
	token->value = value.data;
	return text + 1;
}

static const char *
read_dollar(const Lexer *lexer, Token *token)
{
	const char *text = lexer->next;
	const char *tag_end = word_end(text + 1, false);
	const char *end;
	char *tag;

	if (*tag_end != '$' || is_digit(text[1]))
	{
		token->kind = TOKEN_VARIABLE;
		token->value = downcase_identifier(text + 1, (int) (tag_end - text - 1), false, false);
		return tag_end;
	}
	tag = pnstrdup(text, tag_end + 1 - text);
	end = strstr(tag_end + 1, tag);
	if (end == NULL)
		fail(lexer, "unterminated dollar-quoted string");
	token->kind = TOKEN_STRING;
	token->value = pnstrdup(tag_end + 1, end - tag_end - 1);
	return end + strlen(tag);
}

static const char *
number_end(const char *text)
{
	text += strspn(text, "0123456789");
	if (*text == '.')
		text += 1 + strspn(text + 1, "0123456789");
	if (is_one_of(*text, "eE") && is_one_of(text[1], "+-") && is_digit(text[2]))
		text += 2;
	return word_end(text, false);
}

/* By PostgreSQL's rule, "*-" is two operators and "@-" is one. */
static const char *
symbol_end(const char *text)
{
	const char *end = text;
	bool may_end_in_sign = false;

	if (starts_with(text, "::") || starts_with(text, ":="))
		return text + 2;
	while (end - text < NAMEDATALEN && is_one_of(*end, "+-*/<>=~!@#%^&|`?") && !starts_line_comment(end) &&
		   !starts_with(end, "/*"))
		may_end_in_sign |= !is_one_of(*end, "+-*/<>="), end++;
	while (!may_end_in_sign && end > text + 1 && is_one_of(end[-1], "+-"))
		end--;
	return Max(end, text + 1);
}

/* Set the token's kind, and its value if that differs from its source.  Returns the end of its text. */
static const char *
read_token(const Lexer *lexer, Token *token)
{
	const char *text = lexer->next;
	const char *end;

	if (*text == '\'' || *text == '"')
		return read_quoted(lexer, text, *text == '\'', token);
	if (is_one_of(*text, "eEbBxXnN") && text[1] == '\'')
		return read_quoted(lexer, text + 1, is_one_of(*text, "eE"), token);
	if (is_one_of(*text, "uU") && text[1] == '&' && is_one_of(text[2], "'\""))
		return read_quoted(lexer, text + 2, false, token);
	if (*text == '$')
		return read_dollar(lexer, token);
	if (is_digit(*text) || (*text == '.' && is_digit(text[1])))
	{
		token->kind = TOKEN_NUMBER;
		return number_end(text);
	}
	if (!starts_word(text))
	{
		token->kind = TOKEN_SYMBOL;
		return symbol_end(text);
	}
	end = word_end(text, true);
	token->kind = TOKEN_WORD;
	token->value = downcase_identifier(text, (int) (end - text), false, true);
	return end;
}

Token
lexer_next(Lexer *lexer)
{
	Token token = {.space = read_space(lexer)};
	const char *end = *lexer->next != '\0' ? read_token(lexer, &token) : lexer->next;

	CHECK_FOR_INTERRUPTS();
	Assert((token.kind == TOKEN_END) == (end == lexer->next));
	token.line = lexer->line;
	token.column = lexer->column;
	token.source = pnstrdup(lexer->next, end - lexer->next);
	if (token.value == NULL)
		token.value = token.source;
	advance(lexer, end);
	return token;
}

Lexer
lexer_open(const char *script)
{
	return (Lexer){.next = script + (unicode_space_length(script) == 3 ? 3 : 0), .line = 1, .column = 1};
}

Lexer
lexer_open_string(const Token *string)
{
	int opening = *string->source == '$' ? (int) (strlen(string->source) - strlen(string->value)) / 2 : 1;

	return (Lexer){.next = string->value, .line = string->line, .column = string->column + opening};
}
