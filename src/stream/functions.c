/*
 * functions.c
 *	  The functions that tell how streams fare.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "funcapi.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "capture/status.h"
#include "catalog/access.h"
#include "catalog/definition.h"
#include "catalog/private_table.h"
#include "stream/backlog.h"
#include "stream/source.h"
#include "stream/stale.h"
#include "stream/stream.h"
#include "util/attempt.h"
#include "util/process.h"
#include "util/settings.h"

PG_FUNCTION_INFO_V1(dt_stream_has_data);
PG_FUNCTION_INFO_V1(dt_list_streams);

enum
{
	LISTED_RELID,
	LISTED_SOURCE,
	LISTED_MODE,
	LISTED_STALE_AFTER,
	LISTED_STALE_REASON,
	LISTED_PENDING_CHANGES,
	LISTED_RETENTION,
	LISTED_SHOW_INITIAL_ROWS,
	LISTED_COLLAPSE_UPDATES
};

typedef struct Inspection
{
	const Stream *stream;
	uint64 fingerprint;
	bool is_as_before;
} Inspection;

static void
inspect_view(void *arg)
{
	Inspection *inspection = arg;

	inspection->is_as_before = source_is_as_before(source_open(inspection->stream), inspection->fingerprint);
}

static void
inspect_view_unless_locked(void *arg)
{
	process_limit_lock_waits();
	inspect_view(arg);
}

/* Only planning the view tells.  One that can no longer be planned has changed too. */
static bool
view_was_redefined(const Stream *stream, const Progress *progress, bool wait)
{
	Inspection inspection = {stream, progress->fingerprint};
	ErrorData *error;

	if (get_rel_relkind(stream->source) != RELKIND_VIEW)
		return false;
	error = attempt_subtransaction(wait ? inspect_view : inspect_view_unless_locked, &inspection);
	if (error != NULL && (error_is_interruption(error) || (wait && error_is_contention(error))))
		ReThrowError(error);
	return error != NULL ? error->sqlerrcode == ERRCODE_FEATURE_NOT_SUPPORTED : !inspection.is_as_before;
}

Datum
dt_stream_has_data(PG_FUNCTION_ARGS)
{
	Oid relid;
	const Stream *stream;
	const Progress *progress;

	settings_require_preload();
	access_require_argument(fcinfo, 0, "name");
	relid = stream_lookup(access_optional_text(fcinfo, 0), false);
	if (!access_may_monitor(relid))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_VIEW, get_rel_name(relid));
	backlog_require_primary();
	if (stream_has_data(relid))
		PG_RETURN_BOOL(true);

	/* A replaced view may read tables whose changes the stream never followed. */
	stream = declaration_read(relid);
	progress = progress_read(relid);
	PG_RETURN_BOOL(stream != NULL && progress != NULL && view_was_redefined(stream, progress, true));
}

static PrivateRow
stream_row(const Stream *stream, bool wait)
{
	const Progress *progress = progress_read(stream->relid);
	Backlog backlog = backlog_measure(stream->relid, progress, PG_INT64_MAX);
	PrivateRow row = {0};

	if (progress != NULL && backlog.stale_reason == NULL)
		backlog.stale_reason = view_was_redefined(stream, progress, wait) ? STALE_BY_REDEFINITION : stale_by_membership(progress);
	if (backlog.truncated && backlog.stale_reason == NULL)
		backlog.stale_reason = stale_by_truncation(progress);
	row.values[LISTED_RELID] = ObjectIdGetDatum(stream->relid);
	row.values[LISTED_SOURCE] = ObjectIdGetDatum(stream->source);
	private_table_set_text(&row, LISTED_MODE, stream_mode_name(stream->mode));
	row.values[LISTED_STALE_AFTER] = TimestampTzGetDatum(progress != NULL ? progress->renewed_at + progress->retention : 0);
	row.nulls[LISTED_STALE_AFTER] = progress == NULL;
	private_table_set_text(&row, LISTED_STALE_REASON, backlog.stale_reason);
	row.values[LISTED_PENDING_CHANGES] = Int64GetDatum(backlog.changes);
	row.nulls[LISTED_PENDING_CHANGES] = backlog.stale_reason != NULL;
	row.values[LISTED_RETENTION] = duration_datum(stream->retention);
	row.values[LISTED_SHOW_INITIAL_ROWS] = BoolGetDatum(stream->show_initial_rows);
	row.values[LISTED_COLLAPSE_UPDATES] = BoolGetDatum(stream->collapse_updates);
	return row;
}

/* Whoever looks into why capture is down should not have to wait for it. */
static void
let_capture_catch_up(void)
{
	CaptureStatus status = capture_status();

	if ((status.phase == CAPTURE_RUNNING || status.phase == CAPTURE_RESTING) && status.last_error[0] == '\0' &&
		!RecoveryInProgress())
		(void) capture_await(capture_wal_end(), status.epoch);
}

/* Of a stream that is being dropped or replaced, no more is known than that it is there. */
static void
list_locked(ReturnSetInfo *result, Oid relid)
{
	PrivateRow row = {0};

	memset(row.nulls, true, sizeof(row.nulls));
	row.values[LISTED_RELID] = ObjectIdGetDatum(relid);
	row.nulls[LISTED_RELID] = false;
	if (definition_read(relid)->stream_options != NIL)
		tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.nulls);
}

Datum
dt_list_streams(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	settings_require_preload();
	InitMaterializedSRF(fcinfo, 0);
	if (PG_GETARG_BOOL(0))
		let_capture_catch_up();
	foreach(cell, definition_relids())
	{
		Oid relid = lfirst_oid(cell);
		const Stream *stream;

		if (get_rel_relkind(relid) != RELKIND_VIEW || !access_may_monitor(relid))
			continue;
		if (PG_GETARG_BOOL(0))
			LockRelationOid(relid, AccessShareLock);
		else if (!ConditionalLockRelationOid(relid, AccessShareLock))
		{
			list_locked(result, relid);
			continue;
		}
		stream = declaration_read(relid);
		if (stream != NULL)
		{
			PrivateRow row = stream_row(stream, PG_GETARG_BOOL(0));

			tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.nulls);
		}
		UnlockRelationOid(relid, AccessShareLock);
	}
	return (Datum) 0;
}
