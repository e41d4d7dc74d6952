/*
 * command.h
 *	  Translate whole statements.
 */
#ifndef DT_SNOWFLAKE_COMMAND_H
#define DT_SNOWFLAKE_COMMAND_H

#include "snowflake/query/query.h"

/* A statement, read up to the end of its verb and the kind of its object. */
typedef struct ScriptCommand
{
	ScriptScope *scope;
	TokenSpan whole;	  /* all its tokens */
	TokenSpan rest;		  /* those that have yet to be read */
	const Token *kind;	  /* where the kind of object begins */
	const char *keywords; /* the verb and the kind in capitals, for messages */
	bool or_replace;
	bool or_alter;
	bool is_temporary;
	bool if_exists; /* or IF NOT EXISTS */
} ScriptCommand;

/*
 * Translates one kind of statement.  Returns marked statements with ";\n" between them, or "" if
 * there is nothing to do.
 */
typedef const char *Translator(ScriptCommand *command);

/* What kind of value an option takes, or else what becomes of the option. */
typedef enum OptionKind
{
	OPTION_TEXT, /* a string or a bare word */
	OPTION_NAME,
	OPTION_BOOLEAN,
	OPTION_INTEGER,
	OPTION_MILLISECONDS,
	OPTION_SECONDS,
	OPTION_NAMES,	  /* with commas between them, and no "=" */
	OPTION_CONDITION, /* with no "=" */
	OPTION_IGNORED,
	OPTION_IGNORED_FLAG, /* takes no value */
	OPTION_REFUSED
} OptionKind;

/* An option that a kind of object has.  Arrays of these end with a NULL pattern. */
typedef struct OptionSpec
{
	const char *pattern;
	OptionKind kind;
	const char *argument; /* its name in our SQL function; or a hint, if it is ignored or refused */
} OptionSpec;

/* An option as a statement gives it. */
typedef struct ScriptOption
{
	const char *argument;
	const Token *token;
	const char *text; /* its unmarked value, for the kinds whose value is one token */
	ObjectName name;  /* its value, for OPTION_NAME */
	const char *sql;  /* its value as an argument; NULL after UNSET */
} ScriptOption;

/* command.c */

/* Translate a statement.  Returns what a Translator does. */
extern const char *command_translate(ScriptScope *scope, TokenSpan span);

/* A statement that makes a call of a function in place of a command.  Its result is not shown. */
extern const char *command_call(ScriptScope *scope, const char *call);

/*
 * For IF EXISTS and IF NOT EXISTS, where PostgreSQL's statement lacks them.  command_if() makes
 * "sql" depend on the condition, in a block.  Call command_prepare_if() before writing "sql", so
 * that it is written for a block.
 */
extern void command_prepare_if(ScriptCommand *command);
extern const char *command_if(ScriptCommand *command, const char *condition, const char *sql);

/* A COMMENT statement.  Both arguments are SQL. */
extern const char *command_comment(const char *object, const char *comment);

/* Take the name of the command's object. */
extern ObjectName command_name(ScriptCommand *command);

/*
 * Like command_name(), but qualifies the name with the schema that the script chose, unless a
 * temporary relation has it.  A script must not drop or empty an object of the same name further
 * down the search path.
 */
extern ObjectName command_dropped_name(ScriptCommand *command);

/*
 * The relation's relkind while the statement is translated, or '\0' if there is no such relation.
 * Takes no lock.
 */
extern char command_relation_kind(ObjectName name);

/* Give the notice that the statement, named by that many first words, is ignored.  Returns "". */
extern const char *command_ignore(ScriptCommand *command, int words, const char *hint);

/* Warn of each comparison of METADATA$ACTION with 'UPDATE'. */
extern void command_warn_of_updates(TokenSpan span);

/* The statement as it was written. */
extern Translator sf_pass_through;

/* options.c */

/*
 * Take options up to AS or the end, and return a ScriptOption for each that is not ignored.  The
 * options that all objects have need not be in "specs", which may be NULL.
 */
extern List *sf_options_read(ScriptScope *scope, TokenSpan *span, const OptionSpec *specs);

/* The same for the names after UNSET. */
extern List *sf_options_read_unset(TokenSpan span, const OptionSpec *specs);

/* Remove an option from the list and return it.  NULL if it is not there. */
extern ScriptOption *sf_options_take(List **options, const char *argument);
extern void sf_options_add(List **options, const char *argument, const char *sql);

/* Make each warehouse among the options fall back on the default one if it does not exist. */
extern void sf_options_assume_warehouses(List *options);

/* The options as named arguments, each after a comma. */
extern const char *sf_options_arguments(List *options);

/* The arguments for OR REPLACE and IF NOT EXISTS, likewise.  Refuses TEMPORARY. */
extern const char *sf_options_creation(const ScriptCommand *command);

/* The translators, which command.c lists. */
extern Translator sf_create_dynamic_table, sf_alter_dynamic_table, sf_drop_dynamic_table, sf_replace_materialized_view;
extern Translator sf_create_stream, sf_alter_stream, sf_drop_stream;
extern Translator sf_create_task, sf_alter_task, sf_drop_task, sf_execute_task;
extern Translator sf_create_warehouse, sf_alter_warehouse, sf_drop_warehouse;
extern Translator sf_create_table, sf_alter_table, sf_drop_relation, sf_truncate_table, sf_create_view, sf_alter_view, sf_create_sequence;
extern Translator sf_create_procedure, sf_create_function, sf_drop_routine, sf_call_procedure, sf_anonymous_block, sf_execute_immediate;
extern Translator sf_show_objects, sf_describe_object;
extern Translator sf_use_object, sf_set_variable, sf_alter_account, sf_alter_user, sf_alter_session, sf_control_transaction;
extern Translator sf_create_schema, sf_drop_schema, sf_alter_container, sf_create_database, sf_drop_database, sf_create_role, sf_grant_privileges;

/* columns.c */

/*
 * Translate the columns and constraints of a table.  Comments on columns are statements of their
 * own, each added to "comments" after a semicolon.  "row" gets a select list with the columns'
 * names and types.
 */
extern const char *column_definitions(ScriptScope *scope, TokenSpan list, ObjectName table, StringInfo comments, StringInfo row);

/*
 * Translate ALTER or MODIFY [COLUMN] name COMMENT '...'.  Returns NULL, having taken nothing, for
 * any other action.
 */
extern const char *column_comment_action(TokenSpan *span, ObjectName table);

/*
 * Wrap a translated query so that its columns have the names in a list, and any types that the
 * list gives.
 */
extern const char *column_list_query(ScriptScope *outer, TokenSpan list, const char *query, ObjectName table, StringInfo comments);

/* block.c */

/* A new scope with a new block, inside any block of the outer scope. */
extern ScriptScope *block_open(ScriptScope *outer);

/* Declare a variable in the scope's block.  "definition" is what follows its name in PL/pgSQL. */
extern ScriptVariable *block_declare(ScriptScope *scope, const char *name, const char *definition);

/*
 * Translate a block, or statements without one, into a block of PL/pgSQL.  The scope is from
 * block_open().
 */
extern const char *block_translate(ScriptScope *scope, TokenSpan span);

#endif
