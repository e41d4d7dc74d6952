/*
 * history.c
 *	  The private table _history, with an entry for each refresh of each dynamic table.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "catalog/access.h"
#include "catalog/lag.h"
#include "refresh/history.h"
#include "util/scheduler_request.h"
#include "util/settings.h"

#define MAX_ENTRIES_PER_TABLE 10000

StaticAssertDecl(sizeof(HistoryEntry) <= SCHEDULER_REQUEST_SIZE, "a history entry must fit in a scheduler request");

/* The columns of _history, in order. */
enum
{
	HISTORY_RELID,
	HISTORY_START_TIME,
	HISTORY_END_TIME,
	HISTORY_DATA_TIMESTAMP,
	HISTORY_QUEUED,
	HISTORY_ROWS_INSERTED,
	HISTORY_ROWS_DELETED,
	HISTORY_ERROR_CODE,
	HISTORY_STATE,
	HISTORY_TRIGGER,
	HISTORY_ACTION,
	HISTORY_MESSAGE
};

static const char *const state_names[] = {"SUCCEEDED", "FAILED", "CANCELLED", "UPSTREAM_FAILED"};
static const char *const trigger_names[] = {"SCHEDULED", "MANUAL", "CREATION"};
static const char *const action_names[] = {NULL, "NO_DATA", "INCREMENTAL", "FULL", "REINITIALIZE"};

const char *
history_state_name(RefreshState state)
{
	return state_names[state];
}

const char *
history_trigger_name(RefreshTrigger trigger)
{
	return trigger_names[trigger];
}

const char *
history_action_name(RefreshAction action)
{
	return action_names[action];
}

void
history_set_message(HistoryEntry *entry, const char *message)
{
	strlcpy(entry->message, message,
			pg_mbcliplen(message, (int) strlen(message), sizeof(entry->message) - 1) + 1);
}

void
history_set_error(HistoryEntry *entry, RefreshState state, const ErrorData *error)
{
	Assert(state == STATE_FAILED || state == STATE_CANCELLED);

	entry->state = state;
	entry->action = ACTION_NONE;
	entry->rows_inserted = entry->rows_deleted = 0;
	entry->error_code = error->sqlerrcode;
	entry->end_time = GetCurrentTimestamp();
	history_set_message(entry, error->detail == NULL ? error->message
													 : psprintf("%s: %s", error->message, error->detail));
}

void
history_add(const HistoryEntry *entry)
{
	PrivateRow row = {0};

	Assert(entry->state == STATE_SUCCEEDED || entry->action == ACTION_NONE);

	row.values[HISTORY_RELID] = ObjectIdGetDatum(entry->relid);
	row.values[HISTORY_START_TIME] = TimestampTzGetDatum(entry->start_time);
	row.values[HISTORY_END_TIME] = TimestampTzGetDatum(entry->end_time);
	row.values[HISTORY_DATA_TIMESTAMP] = TimestampTzGetDatum(entry->data_timestamp);
	row.values[HISTORY_QUEUED] = Int64GetDatum(entry->queued);
	row.values[HISTORY_ROWS_INSERTED] = Int64GetDatum(entry->rows_inserted);
	row.values[HISTORY_ROWS_DELETED] = Int64GetDatum(entry->rows_deleted);
	row.values[HISTORY_ERROR_CODE] = Int32GetDatum(entry->error_code);
	row.values[HISTORY_STATE] = Int16GetDatum(entry->state);
	row.values[HISTORY_TRIGGER] = Int16GetDatum(entry->trigger);
	row.values[HISTORY_ACTION] = Int16GetDatum(entry->action);
	private_table_set_text(&row, HISTORY_MESSAGE, entry->message[0] != '\0' ? entry->message : NULL);
	private_table_insert(PRIVATE_HISTORY, &row);
}

void
history_add_through_scheduler(const HistoryEntry *entry)
{
	/* If the request is lost, the user still gets the error itself. */
	(void) scheduler_request_send(SCHEDULER_REQUEST_RECORD_FAILURE, entry, sizeof(*entry));
}

PrivateScan *
history_scan(Oid relid)
{
	PrivateScan *scan = private_table_scan(PRIVATE_HISTORY, relid);

	scan->direction = BackwardScanDirection;
	return scan;
}

static bool
has_expired(const PrivateRow *row)
{
	return settings_history_has_expired(DatumGetTimestampTz(row->values[HISTORY_END_TIME]));
}

bool
history_next(PrivateScan *scan, HistoryEntry *entry)
{
	const Datum *values = scan->row.values;
	char *message;

	if (!private_table_next(scan) || has_expired(&scan->row))
		return false;
	entry->relid = DatumGetObjectId(values[HISTORY_RELID]);
	entry->start_time = DatumGetTimestampTz(values[HISTORY_START_TIME]);
	entry->end_time = DatumGetTimestampTz(values[HISTORY_END_TIME]);
	entry->data_timestamp = DatumGetTimestampTz(values[HISTORY_DATA_TIMESTAMP]);
	entry->queued = DatumGetInt64(values[HISTORY_QUEUED]);
	entry->rows_inserted = DatumGetInt64(values[HISTORY_ROWS_INSERTED]);
	entry->rows_deleted = DatumGetInt64(values[HISTORY_ROWS_DELETED]);
	entry->error_code = DatumGetInt32(values[HISTORY_ERROR_CODE]);
	entry->state = DatumGetInt16(values[HISTORY_STATE]);
	entry->trigger = DatumGetInt16(values[HISTORY_TRIGGER]);
	entry->action = DatumGetInt16(values[HISTORY_ACTION]);
	message = private_table_get_text(&scan->row, HISTORY_MESSAGE);
	history_set_message(entry, message != NULL ? message : "");
	return true;
}

void
history_trim(Oid relid)
{
	PrivateScan *scan = history_scan(relid);

	for (int64 newer = 0; private_table_next(scan); newer++)
		if (newer >= MAX_ENTRIES_PER_TABLE || has_expired(&scan->row))
			private_table_delete(scan);
	private_table_end(scan);
}

HeapTuple
history_record(const HistoryEntry *entry, TupleDesc desc)
{
	/* A message can quote a row of a source, so only the table's owner sees it. */
	bool show_message = entry->message[0] != '\0' && access_is_owner(entry->relid, GetUserId());
	PrivateRow row = {0};
	int column = 0;

	private_table_set_text(&row, column++, get_rel_name(entry->relid));
	private_table_set_text(&row, column++, get_namespace_name(get_rel_namespace(entry->relid)));
	private_table_set_text(&row, column++, state_names[entry->state]);
	private_table_set_text(&row, column++, entry->error_code != 0 ? unpack_sql_state(entry->error_code) : NULL);
	private_table_set_text(&row, column++, show_message ? entry->message : NULL);
	private_table_set_text(&row, column++, trigger_names[entry->trigger]);
	private_table_set_text(&row, column++, action_names[entry->action]);
	row.values[column++] = TimestampTzGetDatum(entry->data_timestamp);
	row.values[column++] = TimestampTzGetDatum(entry->start_time);
	row.values[column++] = TimestampTzGetDatum(entry->end_time);
	row.values[column++] = duration_datum(entry->queued);
	row.values[column++] = Int64GetDatum(entry->rows_inserted);
	row.values[column++] = Int64GetDatum(entry->rows_deleted);
	if (column != desc->natts)
		elog(ERROR, "refresh_record has %d columns, not %d", desc->natts, column);
	return heap_form_tuple(desc, row.values, row.nulls);
}
