/*
 * script.c
 *	  execute() and translate(), and the functions by which dtctl runs a script.
 *
 * This folder translates a script in Snowflake's dialect into PostgreSQL's SQL, as text and
 * without a parse tree.  A statement goes through it as follows:
 *
 *	  1. syntax/lexer.c cuts the script into tokens, and syntax/split.c takes the tokens of one
 *	     statement and pairs their brackets.  All later steps read them with syntax/span.c.
 *	  2. statements/command.c finds the statement's translator by its first words.  A statement
 *	     that has none is taken to be PostgreSQL's, and passes through.
 *	  3. The translator, in another file of statements/, mostly writes a call of one of the
 *	     extension's SQL functions.  It hands queries to query/select.c and expressions to
 *	     query/expression.c, which ask query/probe.c for the types of columns.
 *	  4. The result is "marked" text, which carries positions in the script (syntax/output.c).
 *	     This file removes the marks and runs the text, or returns it.
 *
 * A statement is translated just before it runs, when the tables that it reads are there to be
 * looked at.  The functions named sf_ that translations call are in this folder's SQL files.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "snowflake/pooled.h"
#include "snowflake/statements/command.h"

PG_FUNCTION_INFO_V1(dt_execute);
PG_FUNCTION_INFO_V1(dt_translate);
PG_FUNCTION_INFO_V1(dt_open_script);
PG_FUNCTION_INFO_V1(dt_next_statement);
PG_FUNCTION_INFO_V1(dt_locate_error);

/* A script that is being translated. */
typedef struct Script
{
	Lexer lexer;
	ScriptMode mode;
	ScriptSession *session;
	MemoryContext memory; /* reset for each statement */
	TokenSpan source;	  /* the tokens of the current statement */
	ScriptStatement statement;
	const char *sql;   /* its marked translation, or NULL */
	PooledRun *pooled; /* NULL unless dtctl runs the script behind a pooler */
} Script;

/* Adds each row of a statement to the result of execute(), as a JSON object. */
typedef struct JsonReceiver
{
	DestReceiver receiver;
	ReturnSetInfo *result;
	TupleDesc row_type;
	MemoryContext row_memory;
} JsonReceiver;

/* Session variables last as long as the backend's session, as they do in Snowflake. */
static ScriptSession backend_session;

/*
 * The script that dtctl is running, and whether one of its statements is being translated.
 * Translating a SET evaluates the user's expression, which must not replace or advance the script.
 */
static Script *open_script;
static bool is_translating;

/* The session of scripts that run, as opposed to those that are only translated. */
static ScriptSession *
running_session(void)
{
	List *path = fetch_search_path(false);
	const char *first = path != NIL ? get_namespace_name(linitial_oid(path)) : NULL;

	if (backend_session.memory == NULL)
		backend_session.memory = AllocSetContextCreate(TopMemoryContext, "Snowflake session", ALLOCSET_SMALL_SIZES);

	/* A rollback or a SET of search_path may have undone the last script's choice of schema. */
	if (backend_session.schema != NULL && (first == NULL || strcmp(first, backend_session.schema) != 0))
		backend_session.schema = NULL;
	return &backend_session;
}

/* Begin the script in the first argument.  It is allocated in the current memory context. */
static Script *
script_open(FunctionCallInfo fcinfo, ScriptMode mode)
{
	Script *script = palloc0(sizeof(Script));

	script->lexer = lexer_open(text_to_cstring(PG_GETARG_TEXT_PP(0)));
	script->mode = mode;
	script->memory = AllocSetContextCreate(CurrentMemoryContext, "Snowflake statement", ALLOCSET_DEFAULT_SIZES);
	if (mode == SCRIPT_TRANSLATED)
	{
		script->session = palloc0(sizeof(ScriptSession));
		script->session->memory = CurrentMemoryContext;
	}
	else
		script->session = running_session();
	return script;
}

static void
translate_statement(Script *script)
{
	ScriptScope scope = {.statement = &script->statement};
	ScriptSession *session = script->session;

	script->statement = (ScriptStatement){.mode = script->mode, .session = session, .shows_rows = true};
	command_warn_of_updates(script->source);
	script->sql = command_translate(&scope, script->source);
	if (session->last_query != NULL)
		pfree(session->last_query);
	session->last_query = NULL;
	if (span_at(script->source, "show|describe|desc"))
		session->last_query = MemoryContextStrdup(session->memory, sql_plain(sql_unmarked(script->sql)));
}

/* Translate the next statement that has anything to run.  Returns false at the end. */
static bool
script_next(Script *script)
{
	MemoryContext caller = MemoryContextSwitchTo(script->memory);
	bool found = false;

	script->sql = NULL;
	MemoryContextReset(script->memory);
	while (!found && split_next_statement(&script->lexer, &script->source))
	{
		translate_statement(script);
		found = *script->sql != '\0';
	}
	MemoryContextSwitchTo(caller);
	return found;
}

Datum
dt_translate(PG_FUNCTION_ARGS)
{
	Script *script = script_open(fcinfo, SCRIPT_TRANSLATED);
	StringInfoData out;

	initStringInfo(&out);
	while (script_next(script))
	{
		MemoryContext caller = MemoryContextSwitchTo(script->memory);
		const char *comments = script->source.first->space;

		sql_check_syntax(script->sql);
		appendStringInfo(&out, "%s%s%s;", out.len > 0 ? "\n" : "", comments + strspn(comments, " \t\n"), sql_unmarked(script->sql));
		MemoryContextSwitchTo(caller);
	}
	PG_RETURN_TEXT_P(cstring_to_text_with_len(out.data, out.len));
}

/* An object cannot have a key twice, so a repeated name gets its column's number. */
static void
json_start(DestReceiver *self, int operation, TupleDesc columns)
{
	TupleDesc row_type = CreateTupleDescCopy(columns);

	for (int i = 0; i < columns->natts; i++)
		for (int j = 0; j < i; j++)
		{
			const char *name = NameStr(TupleDescAttr(columns, i)->attname);

			if (strcmp(name, NameStr(TupleDescAttr(columns, j)->attname)) == 0)
				namestrcpy(&TupleDescAttr(row_type, i)->attname, psprintf("%d_%s", i + 1, name));
		}
	row_type->tdtypeid = RECORDOID;
	row_type->tdtypmod = -1;
	((JsonReceiver *) self)->row_type = BlessTupleDesc(row_type);
}

static bool
json_receive(TupleTableSlot *slot, DestReceiver *self)
{
	JsonReceiver *json = (JsonReceiver *) self;
	MemoryContext caller = MemoryContextSwitchTo(json->row_memory);
	bool is_null = false;
	Datum object;

	slot_getallattrs(slot);
	object = DirectFunctionCall1(row_to_json, HeapTupleGetDatum(heap_form_tuple(json->row_type, slot->tts_values, slot->tts_isnull)));
	tuplestore_putvalues(json->result->setResult, json->result->setDesc, &object, &is_null);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(json->row_memory);
	return true;
}

static void
json_end(DestReceiver *self)
{
}

static void
run_statement(const char *text, void *receiver)
{
	int result;

	SPI_connect();
	result = SPI_execute_extended(text, &(SPIExecuteOptions){.dest = receiver});
	if (result < 0)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("execute() cannot control transactions or COPY to or from the client")));
	SPI_finish();
}

/*
 * Warn if the statement reads a stream, and return whether it does.  A script that has written
 * expects its streams to show those changes, as they would in Snowflake, but they are not
 * committed yet.
 */
static bool
warn_of_stream(const Script *script)
{
	ListCell *cell;

	foreach(cell, script->statement.relations)
	{
		const ObjectName *name = lfirst(cell);
		Oid relid = RangeVarGetRelid(makeRangeVar((char *) name->schema, (char *) name->name, -1), NoLock, true);

		if (OidIsValid(relid) && get_rel_relkind(relid) == RELKIND_VIEW && get_attnum(relid, "metadata$row_id") != InvalidAttrNumber)
		{
			sf_report(WARNING, name->token, psprintf("stream \"%s\" does not show what this script has written", name->name),
					  "All of execute() is one transaction.  Use dtctl run, or call execute() again after a commit.");
			return true;
		}
	}
	return false;
}

Datum
dt_execute(PG_FUNCTION_ARGS)
{
	Script *script = script_open(fcinfo, SCRIPT_ONE_TRANSACTION);
	JsonReceiver json = {{json_receive, json_start, json_end, json_end, DestTuplestore}, (ReturnSetInfo *) fcinfo->resultinfo};
	bool has_written = false;
	bool has_warned = false;

	check_stack_depth();
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	json.row_memory = AllocSetContextCreate(CurrentMemoryContext, "Snowflake row", ALLOCSET_DEFAULT_SIZES);
	while (script_next(script))
	{
		MemoryContext caller = MemoryContextSwitchTo(script->memory);

		sql_run_located(script->sql, run_statement, script->statement.shows_rows ? &json.receiver : None_Receiver);
		has_warned = has_warned || (has_written && warn_of_stream(script));
		has_written |= span_at(script->source, "insert|update|delete|merge|truncate|call");
		MemoryContextSwitchTo(caller);
	}

	/* A block hands over its result in this setting, where a pooled session's next client must not find it. */
	if (GetConfigOption("snowflake.block_result", true, false) != NULL)
		SetConfigOption("snowflake.block_result", "", PGC_USERSET, PGC_S_SESSION);
	return (Datum) 0;
}

/* _open_script().  dtctl calls it inside a transaction block only if it is behind a pooler. */
Datum
dt_open_script(PG_FUNCTION_ARGS)
{
	static MemoryContext memory;
	MemoryContext caller;

	if (is_translating)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_IN_USE), errmsg("a script is being translated")));
	if (memory == NULL)
		memory = AllocSetContextCreate(TopMemoryContext, "Snowflake script", ALLOCSET_DEFAULT_SIZES);
	open_script = NULL;
	MemoryContextReset(memory);
	caller = MemoryContextSwitchTo(memory);
	open_script = script_open(fcinfo, SCRIPT_AUTOCOMMIT);
	open_script->pooled = IsTransactionBlock() ? pooled_run_begin() : NULL;
	MemoryContextSwitchTo(caller);
	PG_RETURN_VOID();
}

/* What dtctl must send next, or NULL at the end. */
static const char *
next_query(Script *script)
{
	const char *sql = script->pooled != NULL ? pooled_run_commit(script->pooled) : NULL;

	if (sql != NULL)
		return sql;
	sql = script_next(script) ? sql_unmarked(script->sql) : NULL;
	return script->pooled != NULL ? pooled_run_statement(script->pooled, script->source, sql) : sql;
}

Datum
dt_next_statement(PG_FUNCTION_ARGS)
{
	const char *volatile sql = NULL;
	Script *script = open_script;
	Datum values[2];
	bool nulls[2] = {false, false};
	TupleDesc type;

	if (script == NULL || is_translating)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE), errmsg("no script is open")));
	is_translating = true;
	PG_TRY();
	{
		sql = next_query(script);
	}
	PG_FINALLY();
	{
		is_translating = false;
	}
	PG_END_TRY();
	if (sql == NULL)
		PG_RETURN_NULL();
	(void) get_call_result_type(fcinfo, NULL, &type);
	values[0] = CStringGetTextDatum(sql);
	values[1] = BoolGetDatum(script->statement.shows_rows);
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(type), values, nulls)));
}

/* _locate_error(): where in the script an error of the last statement lies, from the error's fields. */
Datum
dt_locate_error(PG_FUNCTION_ARGS)
{
	ScriptPosition position;

	if (open_script == NULL || open_script->sql == NULL)
		PG_RETURN_NULL();
	position = sql_locate(open_script->sql, PG_ARGISNULL(0) ? 0 : PG_GETARG_INT32(0),
						  PG_ARGISNULL(1) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(1)), PG_ARGISNULL(2) ? 0 : PG_GETARG_INT32(2));
	PG_RETURN_TEXT_P(cstring_to_text(psprintf(SF_POSITION_FORMAT, position.line, position.column)));
}
