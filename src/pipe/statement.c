/*
 * statement.c
 *	  An INSERT that takes its rows from a batch's records.
 *
 * It is a real INSERT, so privileges, policies, triggers, partitions and constraints need no code
 * here.  In effect it reads
 *
 *	  INSERT INTO t (a, b) SELECT $1, CASE WHEN $4 THEN $3 ELSE DEFAULT END
 *	  FROM (SELECT _feed_rows())
 *
 * where _feed_rows() sets the parameters anew for each row that it returns.  That way no row is
 * copied, and an error can be traced to its record.
 */
#include "postgres.h"

#include "access/xact.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "parser/analyze.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/relation.h"
#include "compat.h"
#include "pipe/statement.h"

PG_FUNCTION_INFO_V1(dt_feed_rows);

/* Each column has two parameters: its value, and whether the current record has a field for it. */
#define VALUE_PARAMETER(column) (2 * (column))
#define PRESENCE_PARAMETER(column) (2 * (column) + 1)

/* The innermost INSERT that is running, or NULL.  They nest when a trigger loads through another pipe. */
static BatchInsert *running;

/*
 * _feed_rows(): return one row for each record of the running INSERT, and put the record into the
 * parameters.
 */
Datum
dt_feed_rows(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	ParamExternData *parameters;
	const PipeRecord *record;

	if (running == NULL || set == NULL || set->econtext->ecxt_param_list_info != running->parameters)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("only a pipe can call this function")));
	Assert(running->next <= running->end);

	/* If the executor has counted no row since the last call, the last record was skipped. */
	if (running->skipped != NULL && running->batch->record != NULL)
		running->skipped[running->next - 1] = set->econtext->ecxt_estate->es_processed == running->processed;
	running->processed = set->econtext->ecxt_estate->es_processed;
	if (running->next == running->end)
	{
		running->is_past_rows = true;
		running->batch->record = NULL;
		set->isDone = ExprEndResult;
		PG_RETURN_NULL();
	}

	record = running->batch->record = running->records[running->next++];
	parameters = running->parameters->params;
	for (int i = 0; i < running->batch->target->ncolumns; i++)
		parameters[PRESENCE_PARAMETER(i)].value = BoolGetDatum(false);
	for (const RecordField *field = record->fields; field < record->fields + record->nfields; field++)
	{
		parameters[VALUE_PARAMETER(field->column)].value = field->value;
		parameters[VALUE_PARAMETER(field->column)].isnull = field->isnull;
		parameters[PRESENCE_PARAMETER(field->column)].value = BoolGetDatum(true);
	}
	set->isDone = ExprMultipleResult;
	PG_RETURN_BOOL(true);
}

/* Make the Param for insert->parameters->params[index], and set that parameter's type. */
static Expr *
parameter(BatchInsert *insert, int index, Oid type, int32 typmod, Oid collation)
{
	Param *param = makeNode(Param);

	param->paramkind = PARAM_EXTERN;
	param->paramid = index + 1;
	param->paramtype = insert->parameters->params[index].ptype = type;
	param->paramtypmod = typmod;
	param->paramcollid = collation;
	param->location = -1;
	return (Expr *) param;
}

/* The expression for a column's default, which is a null if the column has none. */
static Expr *
default_of(Relation table, const FormData_pg_attribute *attribute)
{
	Node *expression = build_column_default(table, attribute->attnum);

	/* The coercion checks a domain's NOT NULL. */
	if (expression == NULL)
		expression = coerce_to_target_type(NULL, (Node *) makeNullConst(UNKNOWNOID, -1, InvalidOid), UNKNOWNOID,
										   attribute->atttypid, attribute->atttypmod,
										   COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
	return (Expr *) expression;
}

/*
 * The value to insert into a column: its parameter, or its default for a record that has no field
 * for it.
 */
static Expr *
column_expression(BatchInsert *insert, int column, bool is_always_present)
{
	const PipeTarget *target = insert->batch->target;
	const FormData_pg_attribute *attribute = target->columns[column].attribute;
	Expr *value = parameter(insert, VALUE_PARAMETER(column), attribute->atttypid, attribute->atttypmod, attribute->attcollation);
	CaseWhen *present;
	CaseExpr *choice;

	if (is_always_present)
		return value;
	present = makeNode(CaseWhen);
	present->expr = parameter(insert, PRESENCE_PARAMETER(column), BOOLOID, -1, InvalidOid);
	present->result = value;
	choice = makeNode(CaseExpr);
	choice->casetype = attribute->atttypid;
	choice->casecollid = attribute->attcollation;
	choice->args = list_make1(present);
	choice->defresult = default_of(target->table, attribute);
	choice->location = present->location = -1;
	return (Expr *) choice;
}

/*
 * The INSERT with NULL for each value.  "counts" has the number of records with a field for each
 * column.  Only columns that some record sets are named, because each takes a privilege.
 */
static char *
statement_text(const PipeTarget *target, const int *counts)
{
	StringInfoData names;
	StringInfoData values;

	initStringInfo(&names);
	initStringInfo(&values);
	for (int i = 0; i < target->ncolumns; i++)
	{
		if (counts[i] == 0)
			continue;
		appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : " (", quote_identifier(target->columns[i].name));
		appendStringInfoString(&values, values.len > 0 ? ", NULL" : " NULL");
	}
	return psprintf("INSERT INTO %s%s%s SELECT%s FROM (SELECT dynamic_tables._feed_rows()) AS batch",
					relation_qualified_name(RelationGetRelid(target->table)), names.data, names.len > 0 ? ")" : "", values.data);
}

/* Analyze insert->sql, put the columns' expressions in place of its NULLs, and plan it. */
static void
plan_statement(BatchInsert *insert, const int *counts)
{
	Query *query = parse_analyze_fixedparams(linitial(pg_parse_query(insert->sql)), insert->sql, NULL, 0, NULL);
	ListCell *cell;

	/*
	 * The lock on the target does not keep its schema from being renamed, so the name may mean
	 * another table.
	 */
	if (rt_fetch(query->resultRelation, query->rtable)->relid != RelationGetRelid(insert->batch->target->table))
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE), errmsg("the pipe's target was renamed concurrently")));
	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		entry->expr = column_expression(insert, entry->resno - 1, counts[entry->resno - 1] == insert->nrecords);
	}
	insert->plan = pg_plan_query(linitial(pg_rewrite_query(query)), insert->sql, 0, NULL);
}

BatchInsert *
statement_prepare(PipeBatch *batch, bool skips_conflicts)
{
	BatchInsert *insert = palloc0(sizeof(BatchInsert));
	int nparameters = 2 * batch->target->ncolumns;
	int *counts = palloc0(batch->target->ncolumns * sizeof(int));

	Assert(CheckRelationLockedByMe(batch->target->table, RowExclusiveLock, true));
	insert->batch = batch;
	insert->records = palloc(batch->nrecords * sizeof(PipeRecord *));
	for (PipeRecord *record = batch->records; record < batch->records + batch->nrecords; record++)
	{
		if (record->rejection != NULL)
			continue;
		Assert(record->fields != NULL);
		insert->records[insert->nrecords++] = record;
		for (int i = 0; i < record->nfields; i++)
			counts[record->fields[i].column]++;
	}
	if (insert->nrecords == 0)
		return insert;

	insert->parameters = makeParamList(nparameters);
	memset(insert->parameters->params, 0, nparameters * sizeof(ParamExternData));
	insert->sql = statement_text(batch->target, counts);
	if (skips_conflicts)
	{
		insert->sql = psprintf("%s ON CONFLICT DO NOTHING", insert->sql);
		insert->skipped = palloc0(insert->nrecords * sizeof(bool));
	}
	plan_statement(insert, counts);
	return insert;
}

static int64
execute(BatchInsert *insert)
{
	QueryDesc *query;
	int64 count;

	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	query = CreateQueryDesc(insert->plan, insert->sql, GetActiveSnapshot(), InvalidSnapshot, None_Receiver,
							insert->parameters, NULL, 0);
	ExecutorStart(query, 0);
	compat_executor_run(query);
	count = (int64) query->estate->es_processed;
	ExecutorFinish(query);
	ExecutorEnd(query);
	FreeQueryDesc(query);
	PopActiveSnapshot();
	return count;
}

int64
statement_run(BatchInsert *insert, int first, int end)
{
	BatchInsert *outer = running;
	volatile int64 count = 0;

	Assert(insert->plan != NULL);
	Assert(0 <= first && first <= end && end <= insert->nrecords);
	insert->next = first;
	insert->end = end;
	insert->is_past_rows = false;
	insert->batch->record = NULL;
	running = insert;
	PG_TRY();
	{
		count = execute(insert);
	}
	PG_FINALLY();
	{
		running = outer;
	}
	PG_END_TRY();
	return count;
}
