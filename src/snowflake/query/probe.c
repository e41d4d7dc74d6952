/*
 * probe.c
 *	  Ask PostgreSQL about the tables that a statement reads, where they exist.
 *
 * A "probe" is the parse analysis of a query, in a subtransaction that is rolled back.  Nothing is
 * run.  The tables need not exist, as a task may be written before them, so every caller has a way
 * to do without the answer.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parse_coerce.h"
#include "parser/parser.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/resowner.h"
#include "utils/syscache.h"

#include "snowflake/query/scope.h"

/* The limit for each statement, so that a long statement does not take quadratic time. */
#define MAX_PROBES 2000

static List *
analyze_columns(const ScriptSession *session, const char *text)
{
	List *statements = raw_parser(text, RAW_PARSE_DEFAULT);
	RawStmt *raw = list_length(statements) == 1 ? linitial(statements) : NULL;
	List *columns = NIL;
	ListCell *cell;

	if (raw == NULL || !IsA(raw->stmt, SelectStmt))
		return NIL;
	foreach(cell, parse_analyze_fixedparams(raw, text, NULL, 0, planned_substitute(session, raw->stmt))->targetList)
	{
		const TargetEntry *target = lfirst(cell);
		ProbedColumn *column = palloc(sizeof(ProbedColumn));

		*column = (ProbedColumn){target->resname, getBaseType(exprType((Node *) target->expr))};
		if (!target->resjunk)
			columns = lappend(columns, column);
	}
	return columns;
}

static bool
is_fault_of_query(int code)
{
	int category = ERRCODE_TO_CATEGORY(code);

	return category == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION || category == ERRCODE_DATA_EXCEPTION ||
		   category == ERRCODE_INVALID_SCHEMA_NAME || category == ERRCODE_FEATURE_NOT_SUPPORTED ||
		   category == ERRCODE_PROGRAM_LIMIT_EXCEEDED;
}

static List *
try_to_analyze(const ScriptSession *session, const char *text)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	List *volatile columns = NIL;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		columns = analyze_columns(session, text);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();

	/* Roll back even after success, to release the locks. */
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	if (error != NULL && !is_fault_of_query(error->sqlerrcode))
		ReThrowError(error);
	return columns;
}

List *
probe_query(const ScriptScope *scope, const char *query)
{
	const ScriptSession *session = scope->statement->session;

	if (++scope->statement->probes > MAX_PROBES)
		return NIL;
	for (; scope != NULL; scope = scope->outer)
		if (scope->with != NULL)
			query = psprintf("%s SELECT * FROM (%s) AS probed", scope->with, query);
	return try_to_analyze(session, sql_unmarked(query));
}

List *
probe_columns(ScriptScope *scope)
{
	if (!scope->is_probed && scope->from != NULL)
	{
		scope->columns = probe_query(scope, psprintf("SELECT * FROM %s", scope->from));
		scope->is_probed = true;
	}
	return scope->columns;
}

Oid
probe_type(ScriptScope *scope, const SqlFragment *expr)
{
	List *columns;

	if (scope->from == NULL)
		return InvalidOid;
	columns = probe_query(scope, psprintf("SELECT %s FROM %s", expr->sql, scope->from));
	return list_length(columns) == 1 ? ((ProbedColumn *) linitial(columns))->type : InvalidOid;
}

void
probe_set_from(ScriptScope *scope, const char *from)
{
	scope->from = from;
	scope->is_probed = false;
}

const ProbedColumn *
probe_find(List *columns, const char *name)
{
	ListCell *cell;

	foreach(cell, columns)
		if (strcmp(((ProbedColumn *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	return NULL;
}

static ValueKind
kind_of_type(Oid type)
{
	if (type == JSONBOID)
		return VALUE_UNKNOWN;
	return TypeCategory(type) == TYPCATEGORY_DATETIME ? VALUE_TIME : VALUE_PLAIN;
}

/* Nothing is probed in a block: by the time that it runs, its tables may have been replaced. */
ValueKind
probe_kind(ScriptScope *scope, const SqlFragment *expr)
{
	ValueKind kind = VALUE_SYNTAX;
	ListCell *cell;

	if (expr->kind != VALUE_UNKNOWN || !expr->is_column || scope->block != NULL)
		return expr->kind;
	foreach(cell, probe_columns(scope))
	{
		const ProbedColumn *column = lfirst(cell);

		if (strcmp(column->name, expr->name) == 0)
			kind = kind == VALUE_SYNTAX || kind == kind_of_type(column->type) ? kind_of_type(column->type) : VALUE_UNKNOWN;
	}

	/* In a subquery, a qualified name may be that of an outer column. */
	if (span_length(expr->span) > 1)
		for (const ScriptScope *outer = scope->outer; outer != NULL; outer = outer->outer)
			if (outer->from != NULL)
				return VALUE_UNKNOWN;
	return kind == VALUE_SYNTAX ? VALUE_UNKNOWN : kind;
}

bool
probe_is_aggregate(const char *name)
{
	CatCList *functions = strlen(name) < NAMEDATALEN ? SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name)) : NULL;
	bool found = false;

	if (functions == NULL)
		return false;
	for (int i = 0; i < functions->n_members; i++)
		found |= ((Form_pg_proc) GETSTRUCT(&functions->members[i]->tuple))->prokind == PROKIND_AGGREGATE;
	ReleaseSysCacheList(functions);
	return found;
}
