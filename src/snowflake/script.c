/*
 * script.c
 *	  execute() and translate(), and the functions by which dtctl runs a script.
 *
 * A statement is translated just before it runs, when the tables that it reads
 * are there to be looked at.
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

typedef struct Script
{
	Lexer lexer;
	ScriptMode mode;
	Session *session;
	MemoryContext memory; /* of the current statement */
	Span source;
	Statement statement;
	const char *sql;
	PooledRun *pooled; /* if dtctl runs it behind a pooler */
} Script;

/* Makes a JSON object of each row. */
typedef struct JsonReceiver
{
	DestReceiver receiver;
	ReturnSetInfo *result;
	TupleDesc row_type;
	MemoryContext row_memory;
} JsonReceiver;

/* Session variables last as long as they do in Snowflake. */
static Session backend_session;

/* The one that dtctl is running, and whether a SET in it is being evaluated. */
static Script *open_script;
static bool is_translating;

static Session *
running_session(void)
{
	List *path = fetch_search_path(false);
	const char *first = path != NIL ? get_namespace_name(linitial_oid(path)) : NULL;

	if (backend_session.memory == NULL)
		backend_session.memory = AllocSetContextCreate(TopMemoryContext, "Snowflake session", ALLOCSET_SMALL_SIZES);

	/* A rollback or a SET may have undone the last script's choice. */
	if (backend_session.schema != NULL && (first == NULL || strcmp(first, backend_session.schema) != 0))
		backend_session.schema = NULL;
	return &backend_session;
}

static Script *
script_open(FunctionCallInfo fcinfo, ScriptMode mode)
{
	Script *script = palloc0(sizeof(Script));

	script->lexer = lexer_open(text_to_cstring(PG_GETARG_TEXT_PP(0)));
	script->mode = mode;
	script->memory = AllocSetContextCreate(CurrentMemoryContext, "Snowflake statement", ALLOCSET_DEFAULT_SIZES);
	if (mode == SCRIPT_TRANSLATED)
	{
		script->session = palloc0(sizeof(Session));
		script->session->memory = CurrentMemoryContext;
	}
	else
		script->session = running_session();
	return script;
}

static void
translate_statement(Script *script)
{
	Scope scope = {.statement = &script->statement};
	Session *session = script->session;

	script->statement = (Statement){.mode = script->mode, .session = session, .shows_rows = true};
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

/* A script that has written expects its streams to show that, as they would in Snowflake. */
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

Datum
dt_locate_error(PG_FUNCTION_ARGS)
{
	Place place;

	if (open_script == NULL || open_script->sql == NULL)
		PG_RETURN_NULL();
	place = sql_locate(open_script->sql, PG_ARGISNULL(0) ? 0 : PG_GETARG_INT32(0),
					   PG_ARGISNULL(1) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(1)), PG_ARGISNULL(2) ? 0 : PG_GETARG_INT32(2));
	PG_RETURN_TEXT_P(cstring_to_text(psprintf(SF_PLACE_FORMAT, place.line, place.column)));
}
