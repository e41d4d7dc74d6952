/*
 * statement.c
 *	  An INSERT that takes its rows from a batch's records.
 *
 * It is a real INSERT, so privileges, policies, triggers, partitions and
 * constraints need no code here.  In effect it reads
 *
 *	  INSERT INTO t (a, b) SELECT $1, CASE WHEN $4 THEN $3 ELSE DEFAULT END
 *	  FROM (SELECT _feed_rows())
 *
 * where the function sets the parameters anew for each row that it returns.
 * That way no row is copied, and an error can be traced to its record.
 */
#include "postgres.h"

#include "access/xact.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "parser/analyze.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/access.h"
#include "compat.h"
#include "pipe/statement.h"

PG_FUNCTION_INFO_V1(dt_feed_rows);

/* Each column has two parameters. */
#define VALUE_PARAMETER(column) (2 * (column))
#define PRESENCE_PARAMETER(column) (2 * (column) + 1)

/* The innermost that is running; a trigger may load through another pipe. */
static Insert *running;

Datum
dt_feed_rows(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	ParamExternData *parameters;
	const Record *record;

	if (running == NULL || set == NULL || set->econtext->ecxt_param_list_info != running->parameters)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("only a pipe can call this function")));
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
	for (const Field *field = record->fields; field < record->fields + record->nfields; field++)
	{
		parameters[VALUE_PARAMETER(field->column)].value = field->value;
		parameters[VALUE_PARAMETER(field->column)].isnull = field->isnull;
		parameters[PRESENCE_PARAMETER(field->column)].value = BoolGetDatum(true);
	}
	set->isDone = ExprMultipleResult;
	PG_RETURN_BOOL(true);
}

static Expr *
parameter(Insert *insert, int index, Oid type, int32 typmod, Oid collation)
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

static Expr *
column_expression(Insert *insert, int column, bool is_always_present)
{
	const Target *target = insert->batch->target;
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

/* It names only the columns that have values, because each takes a privilege. */
static char *
statement_text(const Target *target, const int *counts)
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
					access_qualified_name(RelationGetRelid(target->table)), names.data, names.len > 0 ? ")" : "", values.data);
}

static void
plan_statement(Insert *insert, const int *counts)
{
	Query *query = parse_analyze_fixedparams(linitial(pg_parse_query(insert->sql)), insert->sql, NULL, 0, NULL);
	ListCell *cell;

	/* Nothing keeps a schema from being renamed meanwhile. */
	if (rt_fetch(query->resultRelation, query->rtable)->relid != RelationGetRelid(insert->batch->target->table))
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE), errmsg("the pipe's target was renamed concurrently")));
	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		entry->expr = column_expression(insert, entry->resno - 1, counts[entry->resno - 1] == insert->nrecords);
	}
	insert->plan = pg_plan_query(linitial(pg_rewrite_query(query)), insert->sql, 0, NULL);
}

Insert *
statement_prepare(Batch *batch, bool skips_conflicts)
{
	Insert *insert = palloc0(sizeof(Insert));
	int nparameters = 2 * batch->target->ncolumns;
	int *counts = palloc0(batch->target->ncolumns * sizeof(int));

	insert->batch = batch;
	insert->records = palloc(batch->nrecords * sizeof(Record *));
	for (Record *record = batch->records; record < batch->records + batch->nrecords; record++)
	{
		if (record->rejection != NULL)
			continue;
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
execute(Insert *insert)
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
statement_run(Insert *insert, int first, int end)
{
	Insert *outer = running;
	volatile int64 count = 0;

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
