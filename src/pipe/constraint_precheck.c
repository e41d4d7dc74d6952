/*
 * constraint_precheck.c
 *	  Reject the records that break a NOT NULL or CHECK constraint, writing nothing.
 *
 * Sifting finds these too, but leaves a dead copy of every good row before a bad
 * one.  Here we only suspect a record, by the constraints that its own values
 * decide.  The INSERT has the last word: it is run for that record alone, and
 * raises the error before it writes.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/rel.h"

#include "pipe/constraint_precheck.h"
#include "util/attempt.h"

typedef struct Check
{
	ExprState *condition;
	Bitmapset *columns; /* as pull_varattnos() numbers them */
} Check;

typedef struct Screen
{
	Insert *insert;
	List *suspects; /* indexes of records */
	int trial;
} Screen;

static List *
prepare_checks(const TupleConstr *constraints, EState *estate)
{
	List *checks = NIL;

	for (int i = 0; i < constraints->num_check; i++)
	{
		Node *condition = stringToNode(constraints->check[i].ccbin);
		Check *check = palloc0(sizeof(Check));

		pull_varattnos(condition, 1, &check->columns);
		if (contain_volatile_functions(condition))
			continue;
		check->condition = ExecPrepareExpr((Expr *) condition, estate);
		checks = lappend(checks, check);
	}
	return checks;
}

static bool
is_suspect(const Target *target, const Record *record, List *checks, ExprContext *context)
{
	TupleTableSlot *slot = context->ecxt_scantuple;
	Bitmapset *given = NULL;
	ListCell *cell;

	ExecStoreAllNullTuple(slot);
	for (const Field *field = record->fields; field < record->fields + record->nfields; field++)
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
		const Check *check = lfirst(cell);

		if (bms_is_subset(check->columns, given) && !ExecCheck(check->condition, context))
			return true;
	}
	return false;
}

static void
find_suspects(void *arg)
{
	Screen *screen = arg;
	const Insert *insert = screen->insert;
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
			screen->suspects = lappend_int(screen->suspects, i);
		CHECK_FOR_INTERRUPTS();
	}
	ExecDropSingleTupleTableSlot(context->ecxt_scantuple);
	FreeExecutorState(estate);
}

/* A trigger may have mended it, but it must not go in ahead of its turn. */
static void
try_suspect(void *arg)
{
	const Screen *screen = arg;

	(void) statement_run(screen->insert, screen->trial, screen->trial + 1);
	ereport(ERROR, (errcode(ERRCODE_DATA_EXCEPTION), errmsg("the suspected row has passed")));
}

/* The error, unless it is one that must end the batch. */
static ErrorData *
attempt(AttemptBody body, Screen *screen)
{
	ErrorData *error = attempt_subtransaction(body, screen);

	if (error != NULL && !error_is_the_records(error))
		ReThrowError(error);
	return error;
}

bool
constraint_precheck_records(Insert *insert)
{
	Screen screen = {insert};
	bool has_rejected = false;
	ListCell *cell;

	/* If a condition itself fails, sifting will meet that record. */
	insert->batch->record = NULL;
	if (RelationGetDescr(insert->batch->target->table)->constr != NULL)
		(void) attempt(find_suspects, &screen);

	foreach(cell, screen.suspects)
	{
		ErrorData *error;

		screen.trial = lfirst_int(cell);
		error = attempt(try_suspect, &screen);
		if (insert->batch->record == NULL ||
			(error->sqlerrcode != ERRCODE_NOT_NULL_VIOLATION && error->sqlerrcode != ERRCODE_CHECK_VIOLATION))
			break;
		batch_reject(insert->batch, insert->records[screen.trial], error);
		has_rejected = true;
	}
	return has_rejected;
}
