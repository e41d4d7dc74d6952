/*
 * answers.c
 *	  The answers that dynamic tables rest on, and the spare ones that none does.
 *
 * A table's answers commit and roll back with its rows, which keeps it exact.
 * Spares only save money.  Each answer that arrives is first written as a spare
 * that is frozen, and so outlasts a rollback; the refresh then moves it to the
 * table in the ordinary way.  If the refresh fails, the spare is there again.
 *
 * Spares belong to a role, so that they serve a table that is created again,
 * and tell no other role what was asked.  They expire.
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

#include "catalog/private_table.h"
#include "internals/heap_insert_options.h"
#include "model/answers.h"
#include "catalog/access.h"
#include "util/settings.h"

#define STORAGE_ANSWERS "_answers"
#define STORAGE_SPARES "_spare_answers"

#define INPUT_EXCERPT_CHARACTERS 200
#define SPARES_PER_TRIM 2000

PG_FUNCTION_INFO_V1(dt_model_errors);

/* The spares have the columns before ANSWER_ROLE. */
enum
{
	ANSWER_HOLDER, /* the table; of a spare, the role */
	ANSWER_PREFIX, /* of the digest, for the index */
	ANSWER_DIGEST,
	ANSWER_STAMP,
	ANSWER_TIME, /* when it was added */
	ANSWER_VALUE,
	ANSWER_ERROR,
	ANSWER_ROLE,
	ANSWER_USES,

	/* Only for a failure. */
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

static PrivateScan *
scan_for(const char *storage, Oid holder, const bytea *digest)
{
	PrivateScan *scan = private_table_scan(storage, holder);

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

static Answer
answer_in(const PrivateRow *row)
{
	return (Answer){row->nulls[ANSWER_VALUE] ? NULL : PG_DETOAST_DATUM_COPY(row->values[ANSWER_VALUE]),
					private_table_get_text(row, ANSWER_ERROR)};
}

bool
answers_find(Oid relid, const bytea *digest, Answer *answer)
{
	PrivateScan *scan = scan_for(STORAGE_ANSWERS, relid, digest);
	bool found = next_with_digest(scan, digest);

	if (found && answer != NULL)
		*answer = answer_in(&scan->row);
	private_table_end(scan);
	return found;
}

static PrivateRow
row_for(Oid holder, const bytea *digest, int64 stamp, const Answer *answer)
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

/* What follows a colon is the server's own message, which may quote the input. */
static char *
without_message(const char *error)
{
	return pnstrdup(error, strcspn(error, ":"));
}

static void
add_to_table(const Asker *asker, const Model *model, const Call *call, const Answer *answer)
{
	PrivateRow row = row_for(asker->relid, call_digest(call), model_stamp(model), answer);
	bool failed = answer->value == NULL;

	row.values[ANSWER_ROLE] = ObjectIdGetDatum(asker->role);
	row.values[ANSWER_USES] = Int64GetDatum(1);
	private_table_set_text(&row, ANSWER_MODEL, failed ? call->model : NULL);
	private_table_set_text(&row, ANSWER_FUNCTION, failed ? call->function : NULL);
	private_table_set_text(&row, ANSWER_INPUT, failed && !asker->hides_inputs ? excerpt(call->input) : NULL);
	if (failed && asker->hides_inputs)
		private_table_set_text(&row, ANSWER_ERROR, without_message(answer->error));
	private_table_insert(STORAGE_ANSWERS, &row);
}

/* Whoever is deleting it already has its own copy.  If that rolls back, the spare expires. */
static bool
delete_spare(Relation spares, ItemPointer tid)
{
	TM_FailureData failure;

	LockRelation(spares, RowExclusiveLock);
	return table_tuple_delete(spares, tid, GetCurrentCommandId(true), GetActiveSnapshot(), InvalidSnapshot, false, &failure,
							  false) == TM_Ok;
}

void
answers_add_new(const Asker *asker, const Model *model, const Call *call, const Answer *answer)
{
	PrivateRow row = row_for(asker->role, call_digest(call), model_stamp(model), answer);
	Relation spares = private_table_open(STORAGE_SPARES, RowExclusiveLock);
	ItemPointerData tid = heap_insert_frozen(spares, row.values, row.nulls);

	(void) delete_spare(spares, &tid);
	table_close(spares, NoLock);
	add_to_table(asker, model, call, answer);
}

bool
answers_add_spare(const Asker *asker, const Model *model, const Call *call)
{
	bytea *digest = call_digest(call);
	PrivateScan *scan = scan_for(STORAGE_SPARES, asker->role, digest);
	bool found = false;
	Answer answer;

	while (!found && next_with_digest(scan, digest))
		found = DatumGetInt64(scan->row.values[ANSWER_STAMP]) == model_stamp(model) &&
				(!scan->row.nulls[ANSWER_VALUE] || !call_fails(call, model));
	if (found)
	{
		answer = answer_in(&scan->row);
		(void) delete_spare(scan->table, &scan->tuple->t_self);
		add_to_table(asker, model, call, &answer);
	}
	private_table_end(scan);
	return found;
}

/* A failure is not worth keeping: the same input may fare better when it comes again. */
static void
release(PrivateScan *scan)
{
	const Datum *values = scan->row.values;
	Answer answer = answer_in(&scan->row);

	if (answer.value != NULL)
	{
		PrivateRow spare = row_for(DatumGetObjectId(values[ANSWER_ROLE]), DatumGetByteaP(values[ANSWER_DIGEST]),
								   DatumGetInt64(values[ANSWER_STAMP]), &answer);

		private_table_insert(STORAGE_SPARES, &spare);
	}
	private_table_delete(scan);
}

/* Visit each of a table's answers, in memory that lasts for that visit. */
static void
visit_answers(Oid relid, void (*visit)(PrivateScan *scan, void *arg), void *arg)
{
	PrivateScan *scan = private_table_scan(STORAGE_ANSWERS, relid);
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

static void
change_uses(Oid relid, const bytea *digest, int64 change)
{
	PrivateScan *scan = scan_for(STORAGE_ANSWERS, relid, digest);
	int64 uses = next_with_digest(scan, digest) ? DatumGetInt64(scan->row.values[ANSWER_USES]) + change : -1;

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
	PrivateScan *scan = scan_for(STORAGE_SPARES, role, digest);

	while (next_with_digest(scan, digest))
		if (!failed_only || scan->row.nulls[ANSWER_VALUE])
			(void) delete_spare(scan->table, &scan->tuple->t_self);
	private_table_end(scan);
}

bool
answers_include_error(Oid relid, int limit)
{
	PrivateScan *scan = private_table_scan(STORAGE_ANSWERS, relid);
	bool found = false;

	while (!found && limit-- > 0 && private_table_next(scan))
		found = !scan->row.nulls[ANSWER_ERROR];
	private_table_end(scan);
	return found;
}

int64
answers_discard(Oid relid, bool failed_only)
{
	PrivateScan *scan = private_table_scan(STORAGE_ANSWERS, relid);
	int64 count = 0;

	while (private_table_next(scan))
	{
		if (failed_only && !scan->row.nulls[ANSWER_VALUE])
			continue;

		/* One that another table left would be taken in place of a new answer. */
		discard_spares(access_owner(relid), DatumGetByteaPP(scan->row.values[ANSWER_DIGEST]), failed_only);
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

static TimestampTz
trim_spares_of(Oid role)
{
	PrivateScan *scan = private_table_scan(STORAGE_SPARES, role);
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

	foreach(cell, private_table_keys(STORAGE_SPARES))
	{
		TimestampTz kept = trim_spares_of(lfirst_oid(cell));

		oldest = Min(oldest, kept);
	}
	return oldest;
}

/* The input is a row's text, which only the role that it was read for is known to be allowed. */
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
