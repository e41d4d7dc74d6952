/*
 * mentions.c
 *	  Split the text of a function's body into the names that it mentions.
 *
 * PostgreSQL records nothing of what such a body uses, and cannot analyze it without
 * running it.  This scanner knows just enough of SQL to tell the names of tables from
 * those of columns and variables.  It reads string literals too, since they may be
 * executed, or cast to the name of an object.
 *
 * What it finds goes into stored fingerprints, and two other scanners would find something
 * else. callees.c looks inside comments, which this one skips outside literals.
 * query/sql_tokens.c makes one unescaped token of a literal, whereas this one scans a
 * literal in place, as one more level of nesting, and drops the tags of dollar quotes.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "parser/scansup.h"

#include "delta/mentions.h"

#define OPERATOR_BYTES "+-*/<>=~!@#%^&|`?"

/* What is known inside one pair of parentheses or quotes. */
typedef struct ScannerLevel
{
	bool is_literal;	   /* this level was opened by a quote */
	bool has_escapes;	   /* a literal that begins with E */
	bool is_query;		   /* FROM begins a list of tables here, unlike in extract() or in prose */
	bool in_from;		   /* inside that list, where a table follows each comma */
	bool expects_relation; /* the next name is that of a table */
	BodyMention *call;	   /* the call whose arguments these are; or NULL */
} ScannerLevel;

typedef struct MentionScanner
{
	const char *at;		  /* the next byte to read */
	const char *previous; /* the last token if it was a name, or else "" */
	const char *schema;	  /* the schema in OPERATOR(schema.+), before its operator */
	List *levels;		  /* ScannerLevel, innermost last */
	int literal;		  /* position of the open literal in "levels"; 0 if none */
	List *mentions;
	BodyMention *call; /* the last token, if it was a name before a parenthesis; or NULL */
} MentionScanner;

/* Is the name one of "words", each of which has a space before and after it? */
static bool
is_one_of(const char *name, const char *words)
{
	size_t length = strlen(name);

	for (const char *at = length > 0 ? strstr(words + 1, name) : NULL; at != NULL; at = strstr(at + 1, name))
		if (at[-1] == ' ' && at[length] == ' ')
			return true;
	return false;
}

static void
add_mention(MentionScanner *scanner, MentionKind kind, const char *qualifier, const char *name)
{
	BodyMention *mention = palloc(sizeof(BodyMention));

	*mention = (BodyMention){kind, qualifier, name, .in_literal = scanner->literal > 0};
	scanner->mentions = lappend(scanner->mentions, mention);
}

static void
open_level(MentionScanner *scanner, ScannerLevel level)
{
	scanner->levels = lappend(scanner->levels, memcpy(palloc(sizeof(ScannerLevel)), &level, sizeof(ScannerLevel)));
}

static bool
starts_comment(const char *at)
{
	return strncmp(at, "--", 2) == 0 || strncmp(at, "/*", 2) == 0;
}

static void
skip_spaces_and_comments(MentionScanner *scanner)
{
	for (;;)
	{
		const char *end;

		while (scanner_isspace(*scanner->at))
			scanner->at++;
		if (scanner->literal > 0 || !starts_comment(scanner->at))
			return;
		end = strstr(scanner->at + 2, *scanner->at == '-' ? "\n" : "*/");
		scanner->at = end == NULL ? strchr(scanner->at, '\0') : end + (*end == '*' ? 2 : 1);
	}
}

static size_t
word_length(const char *at)
{
	size_t length = 0;

	while (isalnum((unsigned char) at[length]) || at[length] == '_' || IS_HIGHBIT_SET(at[length]))
		length++;
	return length;
}

/* Read an identifier, quoted or not.  Returns NULL, without advancing, if none begins here. */
static char *
read_identifier(MentionScanner *scanner)
{
	const char *start = scanner->at;
	size_t length = *start == '"' ? strcspn(start + 1, "\"'") : word_length(start);

	if (*start == '"')
	{
		if (start[length + 1] != '"' || length >= NAMEDATALEN)
			return NULL;
		scanner->at += length + 2;
		return pnstrdup(start + 1, length);
	}
	scanner->at += length;
	return length > 0 ? downcase_truncate_identifier(start, (int) length, false) : NULL;
}

/*
 * If the word is a keyword that begins, continues or ends a FROM clause, update the level
 * and return true.
 */
static bool
follow_keyword(ScannerLevel *level, const char *word, const char *previous)
{
	if (is_one_of(word, " select perform "))
		*level = (ScannerLevel){level->is_literal, level->has_escapes, .is_query = true};
	else if (is_one_of(word, " from join table ") && level->is_query && strcmp(previous, "distinct") != 0)
		level->in_from = level->expects_relation = true;
	else if (is_one_of(word, " where group order having window limit into loop returning values with "))
		level->in_from = level->expects_relation = false;
	else
		return is_one_of(word, " only lateral ");
	return true;
}

/* Scan a name with its qualifiers.  Returns false if none begins here. */
static bool
scan_name(MentionScanner *scanner)
{
	ScannerLevel *level = llast(scanner->levels);
	bool is_quoted = *scanner->at == '"';
	const char *qualifier = NULL;
	const char *name = read_identifier(scanner);

	if (name == NULL)
		return false;
	for (skip_spaces_and_comments(scanner); *scanner->at == '.'; skip_spaces_and_comments(scanner))
	{
		const char *next;

		scanner->at++;
		skip_spaces_and_comments(scanner);
		next = read_identifier(scanner);
		if (next == NULL)
		{
			scanner->schema = name;
			break;
		}
		qualifier = name;
		name = next;
	}
	if (is_quoted || qualifier != NULL || !follow_keyword(level, name, scanner->previous))
	{
		MentionKind kind = level->expects_relation ? MENTION_RELATION : MENTION_WORD;

		add_mention(scanner, *scanner->at == '(' ? MENTION_CALL : kind, qualifier, name);
		level->expects_relation = false;
		scanner->call = *scanner->at == '(' ? llast(scanner->mentions) : NULL;
	}
	scanner->previous = name;
	return true;
}

/* In "a<-1" the operator is "<" and in "a<->b" it is "<->", so trailing signs are tried both ways. */
static void
scan_operator(MentionScanner *scanner)
{
	size_t length = 1;

	while (scanner->at[length] != '\0' && strchr(OPERATOR_BYTES, scanner->at[length]) != NULL &&
		   !starts_comment(scanner->at + length))
		length++;
	for (size_t end = Min(length, NAMEDATALEN - 1); end > 0; end--)
	{
		char *name = pnstrdup(scanner->at, end);

		add_mention(scanner, MENTION_OPERATOR, scanner->schema, strcmp(name, "!=") == 0 ? "<>" : name);
		if (name[end - 1] != '+' && name[end - 1] != '-')
			break;
	}
	scanner->at += length;
}

/* Scan a single quote, which opens a literal, is doubled inside one, or closes it with all levels in it. */
static void
scan_quote(MentionScanner *scanner)
{
	scanner->at++;
	if (scanner->literal == 0)
	{
		scanner->literal = list_length(scanner->levels);
		open_level(scanner, (ScannerLevel){.is_literal = true, .has_escapes = strcmp(scanner->previous, "e") == 0});
	}
	else if (*scanner->at == '\'')
		scanner->at++;
	else
	{
		scanner->levels = list_truncate(scanner->levels, scanner->literal);
		scanner->literal = 0;
	}
}

static void
scan_punctuation(MentionScanner *scanner)
{
	ScannerLevel *level = llast(scanner->levels);
	bool expected_relation = level->expects_relation;
	char byte = *scanner->at++;

	Assert(scanner->literal < list_length(scanner->levels));
	level->expects_relation = byte == ',' && level->in_from;
	if (byte == '(')
		open_level(scanner, (ScannerLevel){.expects_relation = expected_relation,
										   .call = scanner->call,
										   .is_query = level->is_query && !is_one_of(scanner->previous, " extract substring trim overlay ")});
	else if (byte == ')' && !level->is_literal && list_length(scanner->levels) > 1)
		scanner->levels = list_delete_last(scanner->levels);
	else if (byte == ',' && level->call != NULL)
		level->call->has_several_arguments = true;
	else if (byte == ';')
		level->in_from = false;
	else if (byte == '$')
		scanner->at += scanner->at[word_length(scanner->at)] == '$' ? word_length(scanner->at) + 1 : 0;
	else if (byte == '\\' && *scanner->at != '\0' && ((ScannerLevel *) list_nth(scanner->levels, scanner->literal))->has_escapes)
		scanner->at++;
}

bool
mention_is_clock(const BodyMention *mention)
{
	if (mention->in_literal)
		return false;
	if (mention->qualifier == NULL &&
		is_one_of(mention->name, " current_date current_time current_timestamp localtime localtimestamp "))
		return true;
	if (mention->kind != MENTION_CALL || (mention->qualifier != NULL && strcmp(mention->qualifier, "pg_catalog") != 0))
		return false;
	return is_one_of(mention->name, " now transaction_timestamp statement_timestamp clock_timestamp timeofday ") ||
		   (strcmp(mention->name, "age") == 0 && !mention->has_several_arguments);
}

List *
mentions_in(const char *text)
{
	MentionScanner scanner = {.at = text, .previous = ""};

	open_level(&scanner, (ScannerLevel){.is_query = true});
	for (skip_spaces_and_comments(&scanner); *scanner.at != '\0'; skip_spaces_and_comments(&scanner))
	{
		CHECK_FOR_INTERRUPTS();
		if (scan_name(&scanner))
			continue;
		if (*scanner.at == '\'')
			scan_quote(&scanner);
		else if (strchr(OPERATOR_BYTES, *scanner.at) != NULL)
			scan_operator(&scanner);
		else
			scan_punctuation(&scanner);
		scanner.previous = "";
		scanner.schema = NULL;
		scanner.call = NULL;
	}
	return scanner.mentions;
}
