/*
 * scope.h
 *	  What is known at a point of a script while it is translated.
 *
 * A session lasts from script to script, and has one statement at a time.  A statement has a tree
 * of scopes, one for each query and block in it.  A "block" is a block of Snowflake Scripting or a
 * routine's body, which becomes PL/pgSQL.  A VARIANT is Snowflake's type for semi-structured data,
 * which becomes jsonb.
 */
#ifndef DT_SNOWFLAKE_SCOPE_H
#define DT_SNOWFLAKE_SCOPE_H

#include "nodes/pg_list.h"
#include "utils/queryenvironment.h"

#include "snowflake/syntax/output.h"
#include "snowflake/syntax/report.h"

typedef enum ScriptMode
{
	SCRIPT_TRANSLATED,		/* translate(): nothing runs */
	SCRIPT_ONE_TRANSACTION, /* execute() */
	SCRIPT_AUTOCOMMIT		/* dtctl run: the client runs each statement */
} ScriptMode;

/* What one statement leaves to the next. */
typedef struct ScriptSession
{
	MemoryContext memory; /* holds all that the fields point to */
	List *variables;	  /* of ScriptVariable, from SET */
	const char *schema;	  /* the schema that the script chose with USE or CREATE, or NULL */
	char *last_query;	  /* the last statement's translation if it was SHOW or DESCRIBE, for RESULT_SCAN */
	List *planned;		  /* see planned.c */
} ScriptSession;

/* The state of translating one top-level statement. */
typedef struct ScriptStatement
{
	ScriptMode mode;
	ScriptSession *session;
	bool shows_rows;  /* its rows are a result for the user; false after command_call() */
	List *relations;  /* of ObjectName: the relations that it reads outside any block */
	int depth;		  /* see scope_descend() */
	int probes;		  /* how many queries probe.c has been asked to analyze */
	size_t expansion; /* bytes of text that were repeated; see scope_repeat() */
} ScriptStatement;

typedef enum VariableKind
{
	VARIABLE_VALUE,
	VARIABLE_QUERY, /* a cursor or a result set */
	VARIABLE_EXCEPTION
} VariableKind;

/* A variable of the session or of a block. */
typedef struct ScriptVariable
{
	VariableKind kind;
	const char *name;
	const char *sql;  /* what a use of it becomes */
	const char *text; /* a session variable's string, a declared type or an exception's message; or NULL */
} ScriptVariable;

/* A block of Snowflake Scripting. */
typedef struct ScriptBlock
{
	struct ScriptBlock *outer;
	List *variables;
	StringInfoData declarations; /* the lines of its DECLARE section */
	const char *result;			 /* the text before the value of RETURN, which stores it; or NULL */
	const char *after_result;	 /* the text after that value */
	const char *result_type;
	const char *into; /* the targets of the last SELECT ... INTO */
	bool in_handler;  /* its EXCEPTION section is being translated */
	bool counts_rows; /* it reads SQLROWCOUNT, which must be set after each write */
} ScriptBlock;

/* What is known of an expression's value without running it.  Code compares these by their order. */
typedef enum ValueKind
{
	VALUE_UNKNOWN, /* of any type, VARIANT included */
	VALUE_PLAIN,   /* known not to be a VARIANT */
	VALUE_TIME,	   /* a date, time or timestamp */
	VALUE_VARIANT, /* a VARIANT by its syntax, which converts as its context needs */
	VALUE_STRING,  /* this and the next two are literals */
	VALUE_NUMBER,
	VALUE_NULL,
	VALUE_SYNTAX /* no value: an operator, a comma or a keyword */
} ValueKind;

/* A translated expression, or a piece of syntax between expressions. */
typedef struct SqlFragment
{
	const char *sql;
	ValueKind kind;
	TokenSpan span;		 /* the tokens that it came from */
	bool is_compound;	 /* needs parentheses to be an operand */
	bool is_column;		 /* it is a reference to the column "name" */
	const char *name;	 /* the name that it would give to a column of the result, or NULL */
	const char *as_text; /* SQL that gives this VARIANT as text more directly than a cast, or NULL */
} SqlFragment;

/* What an expression was seen to call. */
#define CALLS_AGGREGATE 0x1
#define CALLS_WINDOW 0x2
#define CALLS_VOLATILE 0x4

/* An item of a select list. */
typedef struct SelectItem
{
	SqlFragment expr;
	const Token *alias; /* or NULL */
	int calls;			/* CALLS_ flags */
	bool is_star;
} SelectItem;

/* A column of a query that probe.c has analyzed. */
typedef struct ProbedColumn
{
	const char *name;
	Oid type; /* its base type */
} ProbedColumn;

/* What names mean at a point of a statement.  Each statement, query and block has a scope. */
typedef struct ScriptScope
{
	ScriptStatement *statement;
	ScriptBlock *block; /* or NULL */
	struct ScriptScope *outer;
	bool bare_variables; /* a block's variables need no colon */
	bool has_parameters; /* $1 is a parameter, not a column */

	const char *with;	/* the translated WITH clause, or NULL */
	const char *from;	/* the translated FROM list, or NULL */
	bool is_probed;		/* probe_columns() has set "columns" for the present "from" */
	List *columns;		/* of ProbedColumn: the columns of "from", or NIL if unknown */
	List *flattened;	/* the aliases of the calls of FLATTEN in FROM */
	bool has_generator; /* FROM has a call of GENERATOR */

	List *items;			 /* of SelectItem, so far */
	int calls;				 /* CALLS_ flags of the item that is being translated */
	bool in_aggregate;		 /* within an aggregate's arguments */
	bool is_before_grouping; /* in WHERE or GROUP BY */
	bool is_after_grouping;	 /* in HAVING or a later clause */
} ScriptScope;

/* The name of an object, without any database. */
typedef struct ObjectName
{
	const Token *token;
	const char *schema; /* or NULL */
	const char *name;
} ObjectName;

/* scope.c */

/* A new scope inside another. */
extern ScriptScope *scope_open(ScriptScope *outer);

/*
 * Count a level of something that nests without brackets, such as a block.  Raises an error if it
 * is too deep.
 */
extern void scope_descend(ScriptScope *scope, const Token *token);
extern void scope_ascend(ScriptScope *scope);

/*
 * Count text that the translation writes once more, and return it.  Raises an error if a statement
 * repeats too much, as repeats of repeats would grow without bound.
 */
extern const char *scope_repeat(ScriptScope *scope, const Token *token, const char *sql);

/* The last variable of this name in the list, or NULL. */
extern ScriptVariable *variable_find(List *variables, const char *name);

/* The variable of the innermost block that has one of this name, or NULL. */
extern ScriptVariable *scope_block_variable(const ScriptScope *scope, const char *name);

/* The session variable that a token such as $name refers to.  Raises an error if there is none. */
extern ScriptVariable *scope_session_variable(const ScriptScope *scope, const Token *token);

/* name.c */

/* Take a name of up to three parts, or IDENTIFIER(...). */
extern ObjectName name_read(ScriptScope *scope, TokenSpan *span);

/* Parse a name that is given as a string.  Errors point at the token. */
extern ObjectName name_parse(const Token *token, const char *text);

/* The name as an identifier, and as the string literal that the extension's functions take. */
extern char *name_sql(ObjectName name);
extern char *name_literal(ObjectName name);

/* planned.c */

/*
 * Under translate(), note that from here on the table has the columns of a translated query, or
 * unknown columns if the query is NULL.
 */
extern void planned_add(ScriptScope *scope, ObjectName name, const char *query);

/* Change a raw query to read those tables, and return the environment in which to analyze it. */
extern QueryEnvironment *planned_substitute(const ScriptSession *session, Node *query);

/* probe.c */

/* The ProbedColumns of a translated query; NIL if it cannot be analyzed yet.  No lock is kept. */
extern List *probe_query(const ScriptScope *scope, const char *query);

/* The columns of the scope's FROM list, or NIL if they are unknown. */
extern List *probe_columns(ScriptScope *scope);

/* The base type of an expression over the scope's FROM list, or InvalidOid if it is unknown. */
extern Oid probe_type(ScriptScope *scope, const SqlFragment *expr);

/* Replace the scope's FROM list, for a statement whose tables become known one by one. */
extern void probe_set_from(ScriptScope *scope, const char *from);

/* The first column of this name, or NULL. */
extern const ProbedColumn *probe_find(List *columns, const char *name);

/* The expression's kind, made more exact by its type if it is a column. */
extern ValueKind probe_kind(ScriptScope *scope, const SqlFragment *expr);

/* Is there an aggregate of this name in any schema? */
extern bool probe_is_aggregate(const char *name);

#endif
