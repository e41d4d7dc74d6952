/*
 * query.h
 *	  Translate expressions and queries.
 *
 * These functions return marked text (see syntax/output.c).  One that is given a span translates
 * all of it, and one that is given a pointer to a span takes what it translates off the front.
 */
#ifndef DT_SNOWFLAKE_QUERY_H
#define DT_SNOWFLAKE_QUERY_H

#include "snowflake/query/scope.h"

/* How casts to a type are translated. */
typedef enum TypeClass
{
	TYPE_OTHER, /* PostgreSQL's casts apply as they are */
	TYPE_TEXT,
	TYPE_INTEGER,
	TYPE_NUMBER,
	TYPE_BOOLEAN,
	TYPE_TIME,
	TYPE_VARIANT,
	TYPE_ARRAY
} TypeClass;

/* A type, as PostgreSQL names it. */
typedef struct SqlType
{
	const char *sql;
	TypeClass class;
} SqlType;

/* An expression cut into its operands and the operators, commas and keywords between them. */
typedef struct ExpressionPieces
{
	ScriptScope *scope;
	SqlFragment *items;
	int count;
} ExpressionPieces;

/* A call of a function, with its arguments translated. */
typedef struct ScriptCall
{
	ScriptScope *scope;
	const Token *token;
	const char *name; /* in lower case, with any schema */
	int count;		  /* of arguments */
	SqlFragment *arguments;
	const char *distinct; /* "DISTINCT " or "" */
	const char *order;	  /* from WITHIN GROUP: " ORDER BY ..." or "" */
	const char *window;	  /* FILTER and OVER, or "" */
} ScriptCall;

/*
 * How a function of Snowflake's is written in PostgreSQL.
 *
 * "arguments" has a letter for each, which says how it is converted; see
 * convert_expr().  A "*" repeats the last letter any number of times, and a "?"
 * makes those after it optional.  The first row that fits is used, and a call
 * that fits none stays as it is.
 *
 * In "template", $1 to $9 are the arguments, which get parentheses where they
 * need them.  $* is all of them, $d is DISTINCT, $o the ORDER BY and $w the
 * window.  With no template, only the arguments change.
 */
typedef struct FunctionMapping
{
	const char *names; /* in lower case, with any schema, and "|" between them */
	const char *arguments;
	const char *template;
	ValueKind result;
	int calls;								/* CALLS_ flags that the catalog does not tell */
	const char *(*build)(ScriptCall *call); /* in place of a template */
} FunctionMapping;

/* expression.c */

/* Translate an expression, or a list of them.  The second function returns only the text. */
extern SqlFragment expression_translate(ScriptScope *scope, TokenSpan span);
extern const char *expression_sql(ScriptScope *scope, TokenSpan span);

/* The expression's text, in parentheses if it needs them to be an operand. */
extern const char *expression_operand(const SqlFragment *expr);

/* Is the token a keyword that stands between operands? */
extern bool expression_is_keyword(const Token *token);

/* Is piece i an operand, or syntax that matches the pattern?  Both are false if i is out of range. */
extern bool piece_is_operand(const ExpressionPieces *pieces, int i);
extern bool piece_is(const ExpressionPieces *pieces, int i, const char *pattern);

/* operators.c */

/* Add the conversions of operands that Snowflake makes implicitly, and rewrite RLIKE and LIKE ANY. */
extern void operators_convert(ExpressionPieces *pieces);

/* The letter for convert_expr() that makes a VARIANT comparable with "other", or '\0' if none is known. */
extern char conversion_for(const SqlFragment *other);

/* operand.c */
extern SqlFragment operand_read(ScriptScope *scope, TokenSpan *span);

/* types.c */

/* Take the name of a type, in either dialect. */
extern SqlType type_read(TokenSpan *span);

/* The type that unmarked text names. */
extern SqlType type_named(const char *name);

/* Translate CAST and TRY_CAST. */
extern SqlFragment type_cast(ScriptScope *scope, SqlFragment value, SqlType type);
extern SqlFragment type_try_cast(ScriptScope *scope, SqlFragment value, SqlType type);

/* Convert a value as a letter says.  types.c lists the letters. */
extern SqlFragment convert_expr(ScriptScope *scope, SqlFragment value, char letter);

/* call.c */

/* Translate a call of the function "name".  "rest" begins with the parenthesis of its arguments. */
extern SqlFragment call_translate(ScriptScope *scope, TokenSpan name, TokenSpan *rest);

/* Fill in a template, as FunctionMapping describes it. */
extern const char *call_expand(ScriptCall *call, const char *template);

/* functions.c: the array ends with a row whose "names" is NULL. */
extern const FunctionMapping function_mappings[];

/* constructors.c.  The build_ functions here and below are for FunctionMapping.build. */
extern const char *build_object(ScriptCall *call);
extern const char *build_concat(ScriptCall *call);
extern const char *build_decode(ScriptCall *call);
extern const char *build_conversion(ScriptCall *call);
extern const char *build_sequence(ScriptCall *call);
extern const char *build_uniform(ScriptCall *call);
extern const char *build_system_call(ScriptCall *call);

/* cortex.c */
extern const char *build_cortex_call(ScriptCall *call);
extern const char *build_prompt(ScriptCall *call);

/* datetime.c */

/* Translate an argument that is a unit of time, or a format.  Only literals change. */
extern const char *datetime_unit(const SqlFragment *argument);
extern const char *datetime_format(const SqlFragment *argument);

extern const char *build_dateadd(ScriptCall *call);
extern const char *build_date_part(ScriptCall *call);

/* select.c */

/* Does the span begin a query, or an INSERT, UPDATE, DELETE or MERGE? */
extern bool query_starts(TokenSpan span);

/* Translate any of those, in a new scope. */
extern const char *query_translate(ScriptScope *outer, TokenSpan span);

/* select_list.c */

/* Translate a select list into scope->items, and write those items out. */
extern void select_list_read(ScriptScope *scope, TokenSpan span);
extern const char *select_list_sql(const ScriptScope *scope);

/* The name of the item's column in the result. */
extern const char *select_item_name(const SelectItem *item);

/* Put the columns in place of each "*".  Returns false, having changed nothing, if they are not known. */
extern bool select_list_expand_stars(ScriptScope *scope);

/* If a bare name is an alias of the select list, set *expr to what it stands for and return true. */
extern bool select_list_resolve(ScriptScope *scope, const Token *name, SqlFragment *expr);

/* from.c */
extern const char *from_translate(ScriptScope *scope, TokenSpan span);

/* Take an alias with any names of columns.  NULL if there is none. */
extern const char *from_alias(TokenSpan *span);

/* dml.c */
extern const char *dml_translate(ScriptScope *scope, TokenSpan span);

#endif
