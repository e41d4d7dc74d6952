/*
 * answers.c
 *	  Store the answers that dynamic tables use, and keep unused answers for reuse.
 *
 * The private table _answers has each dynamic table's answers, with their counts of uses.  They
 * commit and roll back with the table's rows, so the table always agrees with its answers.
 *
 * A "spare" is an answer in _spare_answers, which no table uses.  Spares only save money.  Each
 * answer that arrives is first written as a spare that is already frozen, and so outlasts a
 * rollback.  The refresh then moves it to _answers in the ordinary way.  If the refresh fails, the
 * spare is there again.
 *
 * Spares belong to a role, so that they serve a table that is dropped and created again, and tell
 * no other role what was asked.  They expire after the setting answer_retention.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/access.h"
#include "catalog/locks.h"
#include "catalog/private_table.h"
#include "catalog/relation.h"
#include "internals/heap_insert_options.h"
#include "model/answers.h"
#include "util/settings.h"

#define ANSWERS_TABLE "_answers"
#define SPARES_TABLE "_spare_answers"

#define INPUT_EXCERPT_CHARACTERS 200
#define SPARES_PER_TRIM 2000

PG_FUNCTION_INFO_V1(dt_model_errors);

/* The columns of _answers.  _spare_answers has those before ANSWER_ROLE. */
enum
{
	ANSWER_HOLDER, /* the dynamic table; for a spare, the role */
	ANSWER_PREFIX, /* the first bytes of the digest, for the index */
	ANSWER_DIGEST, /* call_digest() */
	ANSWER_STAMP,  /* model_stamp() */
	ANSWER_TIME,   /* when it was added */
	ANSWER_VALUE,
	ANSWER_ERROR,
	ANSWER_ROLE, /* the table's owner when the call was made */
	ANSWER_USES,

	/* These are null unless the call failed. */
	ANSWER_MODEL,
	ANSWER_FUNCTION,
	ANSWER_INPUT
};

static int64
prefix_of(const bytea *digest)
{
	int64 prefix;

	memcpy(&prefix, VARDATA_ANY(digest), sizeof(prefix));
	return prefix;
}

/* Begin a scan of either private table, to be read with next_with_digest(). */
static PrivateScan *
scan_for(const char *table_name, Oid holder, const bytea *digest)
{
	PrivateScan *scan = private_table_scan(table_name, holder);

	private_table_scan_from(scan, prefix_of(digest));
	return scan;
}

static bool
next_with_digest(PrivateScan *scan, const bytea *digest)
{
	while (private_table_next(scan) && DatumGetInt64(scan->row.values[ANSWER_PREFIX]) == prefix_of(digest))
		if (DatumGetBool(DirectFunctionCall2(byteaeq, scan->row.values[ANSWER_DIGEST], PointerGetDatum(digest))))
			return true;
	return false;
}

/* A copy of the answer in a row of either private table. */
static ModelAnswer
answer_in(const PrivateRow *row)
{
	return (ModelAnswer){row->nulls[ANSWER_VALUE] ? NULL : PG_DETOAST_DATUM_COPY(row->values[ANSWER_VALUE]),
						 private_table_get_text(row, ANSWER_ERROR)};
}

bool
answers_find(Oid relid, const bytea *digest, ModelAnswer *answer)
{
	PrivateScan *scan = scan_for(ANSWERS_TABLE, relid, digest);
	bool found = next_with_digest(scan, digest);

	if (found && answer != NULL)
		*answer = answer_in(&scan->row);
	private_table_end(scan);
	return found;
}

/* A row with the columns that both private tables have. */
static PrivateRow
row_for(Oid holder, const bytea *digest, int64 stamp, const ModelAnswer *answer)
{
	PrivateRow row = {0};

	row.values[ANSWER_HOLDER] = ObjectIdGetDatum(holder);
	row.values[ANSWER_PREFIX] = Int64GetDatum(prefix_of(digest));
	row.values[ANSWER_DIGEST] = PointerGetDatum(digest);
	row.values[ANSWER_STAMP] = Int64GetDatum(stamp);
	row.values[ANSWER_TIME] = TimestampTzGetDatum(GetCurrentTimestamp());
	row.values[ANSWER_VALUE] = PointerGetDatum(answer->value);
	row.nulls[ANSWER_VALUE] = answer->value == NULL;
	private_table_set_text(&row, ANSWER_ERROR, answer->error);
	return row;
}

static char *
excerpt(const char *input)
{
	return pnstrdup(input, pg_mbcharcliplen(input, (int) strlen(input), INPUT_EXCERPT_CHARACTERS));
}

/*
 * An error up to its first colon.  What follows is the HTTP server's own message, which may quote
 * the input.
 */
static char *
without_message(const char *error)
{
	return pnstrdup(error, strcspn(error, ":"));
}

/* Insert a row into _answers, with one use. */
static void
add_to_table(const AskingTable *asking, const Model *model, const ModelCall *call, const ModelAnswer *answer)
{
	PrivateRow row = row_for(asking->relid, call_digest(call), model_stamp(model), answer);
	bool failed = answer->value == NULL;

	row.values[ANSWER_ROLE] = ObjectIdGetDatum(asking->role);
	row.values[ANSWER_USES] = Int64GetDatum(1);
	private_table_set_text(&row, ANSWER_MODEL, failed ? call->model : NULL);
	private_table_set_text(&row, ANSWER_FUNCTION, failed ? call->function : NULL);
	private_table_set_text(&row, ANSWER_INPUT, failed && !asking->hides_inputs ? excerpt(call->input) : NULL);
	if (failed && asking->hides_inputs)
		private_table_set_text(&row, ANSWER_ERROR, without_message(answer->error));
	private_table_insert(ANSWERS_TABLE, &row);
}

/*
 * Delete a spare without waiting.  Returns false if another transaction is deleting it or has done
 * so.  That does no harm, as each has its own copy of the answer; if the other rolls back, the
 * spare expires in time.
 */
static bool
delete_spare(Relation spares, ItemPointer tid)
{
	TM_FailureData failure;

	Assert(ActiveSnapshotSet());
	LockRelation(spares, RowExclusiveLock);
	return table_tuple_delete(spares, tid, GetCurrentCommandId(true), GetActiveSnapshot(), InvalidSnapshot, false, &failure,
							  false) == TM_Ok;
}

void
answers_add_new(const AskingTable *asking, const Model *model, const ModelCall *call, const ModelAnswer *answer)
{
	PrivateRow row = row_for(asking->role, call_digest(call), model_stamp(model), answer);
	Relation spares = private_table_open(SPARES_TABLE, RowExclusiveLock);
	ItemPointerData tid = heap_insert_frozen(spares, row.values, row.nulls);

	Assert((answer->value == NULL) != (answer->error == NULL));
	(void) delete_spare(spares, &tid);
	table_close(spares, NoLock);
	add_to_table(asking, model, call, answer);
}

bool
answers_add_spare(const AskingTable *asking, const Model *model, const ModelCall *call)
{
	bytea *digest = call_digest(call);
	PrivateScan *scan = scan_for(SPARES_TABLE, asking->role, digest);
	bool found = false;
	ModelAnswer answer;

	while (!found && next_with_digest(scan, digest))
		found = DatumGetInt64(scan->row.values[ANSWER_STAMP]) == model_stamp(model) &&
				(!scan->row.nulls[ANSWER_VALUE] || !call_fails(call, model));
	if (found)
	{
		answer = answer_in(&scan->row);
		(void) delete_spare(scan->table, &scan->tuple->t_self);
		add_to_table(asking, model, call, &answer);
	}
	private_table_end(scan);
	return found;
}

/*
 * Delete the scan's current answer, and keep it as a spare.  A failure is not kept, as the same
 * input may fare better when it comes again.
 */
static void
release(PrivateScan *scan)
{
	const Datum *values = scan->row.values;
	ModelAnswer answer = answer_in(&scan->row);

	if (answer.value != NULL)
	{
		PrivateRow spare = row_for(DatumGetObjectId(values[ANSWER_ROLE]), DatumGetByteaP(values[ANSWER_DIGEST]),
								   DatumGetInt64(values[ANSWER_STAMP]), &answer);

		private_table_insert(SPARES_TABLE, &spare);
	}
	private_table_delete(scan);
}

/* Visit each answer of a table, or with InvalidOid of all tables, in memory that lasts for that visit. */
static void
visit_answers(Oid relid, void (*visit)(PrivateScan *scan, void *arg), void *arg)
{
	PrivateScan *scan = private_table_scan(ANSWERS_TABLE, relid);
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(caller, "stored answer", ALLOCSET_DEFAULT_SIZES);

	for (; private_table_next(scan); MemoryContextReset(scratch))
	{
		MemoryContextSwitchTo(scratch);
		visit(scan, arg);
		MemoryContextSwitchTo(caller);
	}
	MemoryContextDelete(scratch);
	private_table_end(scan);
}

static void
cancel_uses(PrivateScan *scan, void *uses)
{
	rowset_add(uses, &scan->row.values[ANSWER_DIGEST], &scan->row.nulls[ANSWER_DIGEST], -DatumGetInt64(scan->row.values[ANSWER_USES]));
}

void
answers_cancel_uses(Oid relid, RowSet *uses)
{
	visit_answers(relid, cancel_uses, uses);
}

/* Add "change" to an answer's uses, and release the answer if none is left. */
static void
change_uses(Oid relid, const bytea *digest, int64 change)
{
	PrivateScan *scan = scan_for(ANSWERS_TABLE, relid, digest);
	int64 uses = next_with_digest(scan, digest) ? DatumGetInt64(scan->row.values[ANSWER_USES]) + change : -1;

	Assert(change != 0);
	if (uses < 0)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED), errmsg("the stored answers of a model contradict the changes")));
	scan->row.values[ANSWER_USES] = Int64GetDatum(uses);
	if (uses == 0)
		release(scan);
	else
		private_table_update(scan, &scan->row);
	private_table_end(scan);
}

void
answers_apply_uses(Oid relid, RowSet *uses)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "stored answer", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (rowset_rewind(uses); rowset_next(uses); MemoryContextReset(scratch))
		change_uses(relid, DatumGetByteaP(uses->values[0]), uses->weight);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static void
release_visited(PrivateScan *scan, void *arg)
{
	release(scan);
}

void
answers_release_all(Oid relid)
{
	visit_answers(relid, release_visited, NULL);
}

static void
discard_spares(Oid role, const bytea *digest, bool failed_only)
{
	PrivateScan *scan = scan_for(SPARES_TABLE, role, digest);

	while (next_with_digest(scan, digest))
		if (!failed_only || scan->row.nulls[ANSWER_VALUE])
			(void) delete_spare(scan->table, &scan->tuple->t_self);
	private_table_end(scan);
}

bool
answers_include_error(Oid relid, int limit)
{
	PrivateScan *scan = private_table_scan(ANSWERS_TABLE, relid);
	bool found = false;

	while (!found && limit-- > 0 && private_table_next(scan))
		found = !scan->row.nulls[ANSWER_ERROR];
	private_table_end(scan);
	return found;
}

int64
answers_discard(Oid relid, bool failed_only)
{
	PrivateScan *scan = private_table_scan(ANSWERS_TABLE, relid);
	int64 count = 0;

	Assert(lock_is_held(relid, LOCK_TO_REFRESH));
	while (private_table_next(scan))
	{
		if (failed_only && !scan->row.nulls[ANSWER_VALUE])
			continue;

		/* A spare that another table left would be taken in place of a new answer. */
		discard_spares(relation_owner(relid), DatumGetByteaPP(scan->row.values[ANSWER_DIGEST]), failed_only);
		private_table_delete(scan);
		count++;
	}
	private_table_end(scan);
	return count;
}

TimestampTz
answers_expiry(TimestampTz kept)
{
	return kept == DT_NOEND ? DT_NOEND : kept + setting_answer_retention * USECS_PER_MINUTE;
}

/* answers_trim() for the spares of one role, oldest first. */
static TimestampTz
trim_spares_of(Oid role)
{
	PrivateScan *scan = private_table_scan(SPARES_TABLE, role);
	TimestampTz oldest = DT_NOEND;
	int deleted = 0;

	scan->index_suffix = "_age";
	while (private_table_next(scan))
	{
		TimestampTz kept = DatumGetTimestampTz(scan->row.values[ANSWER_TIME]);
		bool is_last = deleted == SPARES_PER_TRIM || GetCurrentTimestamp() < answers_expiry(kept);

		if (!is_last && delete_spare(scan->table, &scan->tuple->t_self))
			deleted++;
		else
			oldest = Min(oldest, kept);
		if (is_last)
			break;
	}
	private_table_end(scan);
	return oldest;
}

TimestampTz
answers_trim(void)
{
	TimestampTz oldest = DT_NOEND;
	ListCell *cell;

	foreach(cell, private_table_keys(SPARES_TABLE))
	{
		TimestampTz kept = trim_spares_of(lfirst_oid(cell));

		oldest = Min(oldest, kept);
	}
	return oldest;
}

/*
 * Add a failed call to the view model_errors, if the user owns its table.  The input comes from a
 * source's rows, so it is shown only to a user with the privileges of the role that read it.
 */
static void
return_error(PrivateScan *scan, void *result)
{
	const PrivateRow *stored = &scan->row;
	Oid relid = DatumGetObjectId(stored->values[ANSWER_HOLDER]);
	bool may_see_input = has_privs_of_role(GetUserId(), DatumGetObjectId(stored->values[ANSWER_ROLE]));
	const char *error = private_table_get_text(stored, ANSWER_ERROR);
	PrivateRow row = {0};
	int column = 0;

	if (error == NULL || get_rel_name(relid) == NULL || !access_is_owner(relid, GetUserId()))
		return;
	private_table_set_text(&row, column++, get_rel_name(relid));
	private_table_set_text(&row, column++, get_namespace_name(get_rel_namespace(relid)));
	private_table_set_text(&row, column++, private_table_get_text(stored, ANSWER_MODEL));
	private_table_set_text(&row, column++, private_table_get_text(stored, ANSWER_FUNCTION));
	private_table_set_text(&row, column++, may_see_input ? private_table_get_text(stored, ANSWER_INPUT) : NULL);
	private_table_set_text(&row, column++, may_see_input ? error : without_message(error));
	row.values[column++] = stored->values[ANSWER_TIME];
	tuplestore_putvalues(((ReturnSetInfo *) result)->setResult, ((ReturnSetInfo *) result)->setDesc, row.values, row.nulls);
}

Datum
dt_model_errors(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);
	visit_answers(InvalidOid, return_error, fcinfo->resultinfo);
	return (Datum) 0;
}
