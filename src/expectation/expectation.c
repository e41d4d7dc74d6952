/*
 * expectation.c
 *	  Judge a dynamic table's rows by its expectations.
 *
 * A count moves by the weight of each changed row that violates the condition,
 * and commits with the refresh.  The table itself is read only when the count
 * is missing, or was made by a condition that has since changed its meaning.
 *
 * An expectation that warns never fails a refresh.  A row on which its
 * condition raises an error is a violation, which keeps the count exact, and a
 * condition that cannot be run at all leaves the count unknown.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "commands/defrem.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/private_table.h"
#include "delta/dependencies.h"
#include "expectation/expectation.h"
#include "expectation/condition.h"
#include "query/query_settings.h"
#include "util/attempt.h"
#include "util/owner.h"

#define STORAGE_VIOLATIONS "_violations"

/* Of each value of a row that an error shows, in bytes. */
#define MAX_SHOWN_VALUE 64

enum
{
	COUNT_RELID,
	COUNT_NAME,
	COUNT_BASIS,
	COUNT_VIOLATIONS,
	COUNT_ERROR
};

typedef struct ExpectationCheck
{
	Relation table;
	const Definition *definition;
	const Expectation *expectation;
	Node *condition;
	uint64 basis;

	/* Of one pass over some rows. */
	RowSet *rows;
	bool is_evaluating; /* so an error is the condition's, on the current row */
	bool has_culprit;	/* the current row fails the refresh */
	int64 violations;
} ExpectationCheck;

static bool
find_count(PrivateScan *scan, const char *name)
{
	while (private_table_next(scan))
		if (name == NULL || strcmp(private_table_get_text(&scan->row, COUNT_NAME), name) == 0)
			return true;
	return false;
}

ExpectationCount
expectation_read_count(Oid relid, const char *name)
{
	PrivateScan *scan = private_table_scan(STORAGE_VIOLATIONS, relid);
	ExpectationCount count = {0};

	if (find_count(scan, name))
	{
		count.error = private_table_get_text(&scan->row, COUNT_ERROR);
		count.known = count.error == NULL;
		count.basis = DatumGetUInt64(scan->row.values[COUNT_BASIS]);
		count.violations = DatumGetInt64(scan->row.values[COUNT_VIOLATIONS]);
	}
	private_table_end(scan);
	return count;
}

static void
write_count(const ExpectationCheck *judge, int64 violations, const char *error)
{
	Oid relid = RelationGetRelid(judge->table);
	PrivateScan *scan = private_table_scan(STORAGE_VIOLATIONS, relid);
	PrivateRow row = {0};

	row.values[COUNT_RELID] = ObjectIdGetDatum(relid);
	private_table_set_text(&row, COUNT_NAME, judge->expectation->name);
	row.values[COUNT_BASIS] = UInt64GetDatum(judge->basis);
	row.values[COUNT_VIOLATIONS] = Int64GetDatum(violations);
	private_table_set_text(&row, COUNT_ERROR, error);
	if (find_count(scan, judge->expectation->name))
		private_table_update(scan, &row);
	else
		private_table_insert(STORAGE_VIOLATIONS, &row);
	private_table_end(scan);
}

void
expectation_forget(Oid relid, const char *name)
{
	PrivateScan *scan = private_table_scan(STORAGE_VIOLATIONS, relid);

	while (find_count(scan, name))
		private_table_delete(scan);
	private_table_end(scan);
}

static uint64
hash_text(const char *text, uint64 seed)
{
	return hash_bytes_extended((const unsigned char *) text, (int) strlen(text) + 1, seed);
}

static void
prepare_condition(void *arg)
{
	ExpectationCheck *judge = arg;
	EState *state = CreateExecutorState();
	List *missing = owner_missing_settings(judge->definition->settings);
	Dependencies uses;
	ListCell *cell;

	judge->condition = expectation_from_stored(judge->table, judge->expectation->condition);
	if (missing != NIL)
		query_settings_refuse_missing(session_reads_of_tree(judge->condition), missing);

	/* This checks the privileges on its functions, and computes its constants. */
	(void) ExecPrepareExpr((Expr *) judge->condition, state);
	FreeExecutorState(state);

	uses = dependencies_find(judge->condition, NIL);
	judge->basis = hash_text(judge->expectation->condition, uses.definitions + uses.precautions);
	foreach(cell, judge->definition->settings)
		judge->basis = hash_text(defGetString(lfirst(cell)), judge->basis);
}

/* Such an error says nothing of the condition or the row. */
static void
rethrow_if_incidental(ErrorData *error)
{
	if (error_is_interruption(error) || error_is_contention(error) || error_is_shortage(error))
		ReThrowError(error);
}

static void
note_violation(ExpectationCheck *judge)
{
	judge->violations += judge->rows->weight;
	judge->has_culprit = judge->expectation->fails;
}

/* From the row after the current one, until the end or a culprit. */
static void
judge_remaining_rows(void *arg)
{
	ExpectationCheck *judge = arg;
	RowSet *rows = judge->rows;
	EState *state = CreateExecutorState();
	ExprState *check = ExecPrepareCheck(list_make1(judge->condition), state);
	ExprContext *context = GetPerTupleExprContext(state);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(CreateTupleDescCopy(RelationGetDescr(judge->table)), &TTSOpsVirtual);

	context->ecxt_scantuple = slot;
	while (!judge->has_culprit && rowset_next(rows))
	{
		/* A row that leaves has passed such an expectation before. */
		if (judge->expectation->fails && rows->weight < 0)
			continue;
		ExecClearTuple(slot);
		memcpy(slot->tts_values, rows->values, rows->ncolumns * sizeof(Datum));
		memcpy(slot->tts_isnull, rows->nulls, rows->ncolumns * sizeof(bool));
		ExecStoreVirtualTuple(slot);

		judge->is_evaluating = true;
		if (!ExecCheck(check, context))
			note_violation(judge);
		judge->is_evaluating = false;
		ResetExprContext(context);
	}
	ExecDropSingleTupleTableSlot(slot);
	FreeExecutorState(state);
}

static char *
shown_value(Oid type, Datum value)
{
	Oid function;
	bool is_varlena;
	char *text;
	int length;

	getTypeOutputInfo(type, &function, &is_varlena);
	text = OidOutputFunctionCall(function, value);
	length = (int) strlen(text);
	return length <= MAX_SHOWN_VALUE ? text : psprintf("%.*s...", pg_mbcliplen(text, length, MAX_SHOWN_VALUE), text);
}

static void
report_culprit(const ExpectationCheck *judge, const ErrorData *cause)
{
	const Expectation *expectation = judge->expectation;
	const RowSet *rows = judge->rows;
	StringInfo row = makeStringInfo();

	for (int i = 0; i < rows->ncolumns; i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(judge->table), i);

		appendStringInfo(row, "%s%s = %s", i > 0 ? ", " : "", quote_identifier(NameStr(column->attname)),
						 rows->nulls[i] ? "null" : shown_value(column->atttypid, rows->values[i]));
	}
	ereport(ERROR,
			(errcode(ERRCODE_CHECK_VIOLATION),
			 errmsg("a row of dynamic table \"%s\" violates expectation \"%s\"",
					RelationGetRelationName(judge->table), expectation->name),
			 cause == NULL
				 ? errdetail("The condition %s is false for the row (%s).", expectation->condition, row->data)
				 : errdetail("The condition %s raises the error \"%s\" for the row (%s).", expectation->condition,
							 cause->message, row->data),
			 errhint("Mend the rows that it comes from, or have the expectation warn instead."),
			 errtableconstraint(judge->table, expectation->name)));
}

bool
expectation_raised(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_CHECK_VIOLATION && error->table_name != NULL && error->constraint_name != NULL;
}

/* One subtransaction serves for all rows up to the next that raises an error. */
static int64
count_violations(ExpectationCheck *judge, RowSet *rows)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "expectation", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;
	ErrorData *error;

	judge->rows = rows;
	judge->violations = 0;
	rowset_rewind(rows);
	caller = MemoryContextSwitchTo(context);
	do
	{
		MemoryContextReset(context);
		judge->is_evaluating = false;
		error = attempt_subtransaction(judge_remaining_rows, judge);
		if (error != NULL && !judge->is_evaluating)
			ReThrowError(error);
		if (error != NULL)
		{
			rethrow_if_incidental(error);
			note_violation(judge);
		}
		if (judge->has_culprit)
			report_culprit(judge, error);
	} while (error != NULL);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return judge->violations;
}

/* Of the table as it will be after "changes", which may be NULL. */
static int64
count_afresh(ExpectationCheck *judge, RowSet *changes)
{
	RowSet *rows = rowset_create(RelationGetDescr(judge->table));
	TableScanDesc scan = table_beginscan(judge->table, GetActiveSnapshot(), 0, NULL);
	TupleTableSlot *slot = table_slot_create(judge->table, NULL);
	int64 violations;

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		rowset_add(rows, slot->tts_values, slot->tts_isnull, 1);
	}
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	if (changes != NULL)
	{
		rowset_add_columns(rows, changes, NULL);
		rows = rowset_consolidate(rows);
	}
	violations = count_violations(judge, rows);
	rowset_free(rows);
	return violations;
}

static void
handle_unusable(const ExpectationCheck *judge, ErrorData *error, const ExpectationCount *before)
{
	rethrow_if_incidental(error);
	if (judge->expectation->fails)
		ereport(ERROR,
				(errcode(ERRCODE_CHECK_VIOLATION),
				 errmsg("expectation \"%s\" of dynamic table \"%s\" cannot be checked: %s", judge->expectation->name,
						RelationGetRelationName(judge->table), error->message),
				 errhint("Restore what its condition uses, or replace or drop the expectation."),
				 errtableconstraint(judge->table, judge->expectation->name)));
	if (before->error == NULL || strcmp(before->error, error->message) != 0)
		write_count(judge, 0, error->message);
}

static void
check_one(ExpectationCheck *judge, RowSet *rows, bool whole)
{
	ExpectationCount before = expectation_read_count(RelationGetRelid(judge->table), judge->expectation->name);
	ErrorData *error = attempt_subtransaction(prepare_condition, judge);
	bool is_current = before.known && before.basis == judge->basis;
	int64 violations = -1;

	if (error != NULL)
	{
		handle_unusable(judge, error, &before);
		return;
	}
	if (whole || is_current)
		violations = (whole ? 0 : before.violations) + count_violations(judge, rows);

	/* It also falls below zero if a function is less immutable than it says. */
	if (violations < 0)
		violations = count_afresh(judge, rows);
	if (!is_current || violations != before.violations)
		write_count(judge, violations, NULL);
}

void
expectations_check(Relation table, const Definition *definition, RowSet *rows, bool whole)
{
	ListCell *cell;

	foreach(cell, definition->expectations)
		check_one(&(ExpectationCheck){table, definition, lfirst(cell)}, rows, whole);
}

void
expectations_check_unchanged(Relation table, const Definition *definition)
{
	RowSet *none;

	if (definition->expectations == NIL)
		return;
	none = rowset_create(RelationGetDescr(table));
	expectations_check(table, definition, none, false);
	rowset_free(none);
}

void
expectation_check_stored(Relation table, const Definition *definition, const Expectation *expectation)
{
	ExpectationCheck judge = {table, definition, expectation};

	prepare_condition(&judge);
	if (RelationIsPopulated(table))
		write_count(&judge, count_afresh(&judge, NULL), NULL);
}
