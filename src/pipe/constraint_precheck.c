/*
 * constraint_precheck.c
 *	  Reject the records that break a NOT NULL or CHECK constraint, without writing anything.
 *
 * insert.c would find these records too, but it leaves a dead copy of every good row that comes
 * before a bad one.  Here we evaluate the constraints that a record's own values decide, and call
 * a record that fails one a "suspect".  A trigger may still change those values, so the real
 * INSERT decides: it is run for each suspect alone, and raises its error before it writes.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/rel.h"

#include "pipe/constraint_precheck.h"
#include "util/attempt.h"

/* A CHECK constraint of the target, ready to evaluate. */
typedef struct CheckCondition
{
	ExprState *condition;
	Bitmapset *columns; /* that it reads, as pull_varattnos() numbers them */
} CheckCondition;

typedef struct ConstraintPrecheck
{
	BatchInsert *insert;
	List *suspects; /* indexes into insert->records, ascending */
	int current;	/* the suspect that try_suspect() inserts */
} ConstraintPrecheck;

/* A CheckCondition for each constraint that is not volatile. */
static List *
prepare_checks(const TupleConstr *constraints, EState *estate)
{
	List *checks = NIL;

	for (int i = 0; i < constraints->num_check; i++)
	{
		Node *condition = stringToNode(constraints->check[i].ccbin);
		CheckCondition *check = palloc0(sizeof(CheckCondition));

		pull_varattnos(condition, 1, &check->columns);
		if (contain_volatile_functions(condition))
			continue;
		check->condition = ExecPrepareExpr((Expr *) condition, estate);
		checks = lappend(checks, check);
	}
	return checks;
}

/* Do the record's own values break a constraint?  A constraint that reads a default is not evaluated. */
static bool
is_suspect(const PipeTarget *target, const PipeRecord *record, List *checks, ExprContext *context)
{
	TupleTableSlot *slot = context->ecxt_scantuple;
	Bitmapset *given = NULL;
	ListCell *cell;

	Assert(record->fields != NULL && record->rejection == NULL);
	Assert(slot->tts_tupleDescriptor->natts == target->ncolumns);
	ExecStoreAllNullTuple(slot);
	for (const RecordField *field = record->fields; field < record->fields + record->nfields; field++)
	{
		slot->tts_values[field->column] = field->value;
		slot->tts_isnull[field->column] = field->isnull;
		given = bms_add_member(given, field->column + 1 - FirstLowInvalidHeapAttributeNumber);
	}
	for (int i = 0; i < target->ncolumns; i++)
	{
		const FormData_pg_attribute *column = target->columns[i].attribute;

		if (column->attnotnull && slot->tts_isnull[i] &&
			(bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, given) ||
			 (!column->atthasdef && column->attidentity == '\0')))
			return true;
	}
	foreach(cell, checks)
	{
		const CheckCondition *check = lfirst(cell);

		if (bms_is_subset(check->columns, given) && !ExecCheck(check->condition, context))
			return true;
	}
	return false;
}

static void
find_suspects(void *arg)
{
	ConstraintPrecheck *precheck = arg;
	const BatchInsert *insert = precheck->insert;
	TupleDesc layout = RelationGetDescr(insert->batch->target->table);
	EState *estate = CreateExecutorState();
	ExprContext *context = GetPerTupleExprContext(estate);
	List *checks = prepare_checks(layout->constr, estate);

	context->ecxt_scantuple = MakeSingleTupleTableSlot(layout, &TTSOpsVirtual);
	for (int i = 0; i < insert->nrecords; i++)
	{
		MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
		bool is_found = is_suspect(insert->batch->target, insert->records[i], checks, context);

		MemoryContextSwitchTo(caller);
		ResetExprContext(context);
		if (is_found)
			precheck->suspects = lappend_int(precheck->suspects, i);
		CHECK_FOR_INTERRUPTS();
	}
	ExecDropSingleTupleTableSlot(context->ecxt_scantuple);
	FreeExecutorState(estate);
}

/*
 * Insert the current suspect, and always raise an error.  If the row goes in, as when a trigger
 * has corrected it, it must be rolled back, because the records before it have not been inserted
 * yet.
 */
static void
try_suspect(void *arg)
{
	const ConstraintPrecheck *precheck = arg;

	(void) statement_run(precheck->insert, precheck->current, precheck->current + 1);
	ereport(ERROR, (errcode(ERRCODE_DATA_EXCEPTION), errmsg("the suspected row has passed")));
}

/*
 * Run "body" in a subtransaction.  Returns NULL, or an error that a record caused; raises any
 * other error.
 */
static ErrorData *
attempt(AttemptBody body, ConstraintPrecheck *precheck)
{
	ErrorData *error = attempt_subtransaction(body, precheck);

	if (error != NULL && !error_is_caused_by_record(error))
		ReThrowError(error);
	return error;
}

bool
constraint_precheck_records(BatchInsert *insert)
{
	ConstraintPrecheck precheck = {insert};
	bool has_rejected = false;
	ListCell *cell;

	/*
	 * If evaluating a constraint raises an error, go on with the suspects so far: insert.c finds
	 * the others.
	 */
	insert->batch->record = NULL;
	if (RelationGetDescr(insert->batch->target->table)->constr != NULL)
		(void) attempt(find_suspects, &precheck);

	foreach(cell, precheck.suspects)
	{
		ErrorData *error;

		precheck.current = lfirst_int(cell);
		error = attempt(try_suspect, &precheck);
		Assert(error != NULL);
		if (insert->batch->record == NULL ||
			(error->sqlerrcode != ERRCODE_NOT_NULL_VIOLATION && error->sqlerrcode != ERRCODE_CHECK_VIOLATION))
			break;
		batch_reject(insert->batch, insert->records[precheck.current], error);
		has_rejected = true;
	}
	return has_rejected;
}
