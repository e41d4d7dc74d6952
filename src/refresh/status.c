/*
 * status.c
 *	  A dynamic table's row in the private table _status: where its last refresh left it.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/timestamp.h"

#include "catalog/locks.h"
#include "catalog/private_table.h"
#include "refresh/status.h"

/* The columns of _status, in order. */
enum
{
	STATUS_RELID,
	STATUS_EPOCH,
	STATUS_NEXT_BATCH,
	STATUS_FILENODE,
	STATUS_FINGERPRINT,
	STATUS_PARTITION_HASH,
	STATUS_STATE_VALID,
	STATUS_POLLED,
	STATUS_FULL_REASON,
	STATUS_DATA_TIMESTAMP,
	STATUS_ROWS,
	STATUS_DURATION,
	STATUS_FAILURES,
	STATUS_FAILED_AT,
	STATUS_ROW_COST,
	STATUS_CHANGE_COST,
	STATUS_EARLIER_CHANGE_COST
};

TableStatus
status_read(Oid relid, Snapshot snapshot)
{
	PrivateScan *scan = private_table_scan(PRIVATE_STATUS, relid);
	const Datum *values = scan->row.values;
	TableStatus status = {.relid = relid};

	scan->snapshot = snapshot;
	if (private_table_next(scan))
	{
		status.epoch = DatumGetUInt64(values[STATUS_EPOCH]);
		status.next_batch = DatumGetInt64(values[STATUS_NEXT_BATCH]);
		status.filenode = DatumGetObjectId(values[STATUS_FILENODE]);
		status.fingerprint = DatumGetUInt64(values[STATUS_FINGERPRINT]);
		status.partition_hash = DatumGetUInt64(values[STATUS_PARTITION_HASH]);
		status.state_valid = DatumGetBool(values[STATUS_STATE_VALID]);
		status.polled = DatumGetBool(values[STATUS_POLLED]);
		status.full_reason = private_table_get_text(&scan->row, STATUS_FULL_REASON);
		status.data_timestamp = DatumGetTimestampTz(values[STATUS_DATA_TIMESTAMP]);
		status.rows = DatumGetInt64(values[STATUS_ROWS]);
		status.duration = DatumGetInt64(values[STATUS_DURATION]);
		status.failures = DatumGetInt32(values[STATUS_FAILURES]);
		status.failed_at = DatumGetTimestampTz(values[STATUS_FAILED_AT]);
		status.costs.per_row = DatumGetFloat8(values[STATUS_ROW_COST]);
		status.costs.per_change[0] = DatumGetFloat8(values[STATUS_CHANGE_COST]);
		status.costs.per_change[1] = DatumGetFloat8(values[STATUS_EARLIER_CHANGE_COST]);
	}
	private_table_end(scan);
	return status;
}

void
status_write(const TableStatus *status)
{
	PrivateRow row = {0};

	row.values[STATUS_RELID] = ObjectIdGetDatum(status->relid);
	row.values[STATUS_EPOCH] = UInt64GetDatum(status->epoch);
	row.values[STATUS_NEXT_BATCH] = Int64GetDatum(status->next_batch);
	row.values[STATUS_FILENODE] = ObjectIdGetDatum(status->filenode);
	row.values[STATUS_FINGERPRINT] = UInt64GetDatum(status->fingerprint);
	row.values[STATUS_PARTITION_HASH] = UInt64GetDatum(status->partition_hash);
	row.values[STATUS_STATE_VALID] = BoolGetDatum(status->state_valid);
	row.values[STATUS_POLLED] = BoolGetDatum(status->polled);
	private_table_set_text(&row, STATUS_FULL_REASON, status->full_reason);
	row.values[STATUS_DATA_TIMESTAMP] = TimestampTzGetDatum(status->data_timestamp);
	row.values[STATUS_ROWS] = Int64GetDatum(status->rows);
	row.values[STATUS_DURATION] = Int64GetDatum(status->duration);
	row.values[STATUS_FAILURES] = Int32GetDatum(status->failures);
	row.values[STATUS_FAILED_AT] = TimestampTzGetDatum(status->failed_at);
	row.values[STATUS_ROW_COST] = Float8GetDatum(status->costs.per_row);
	row.values[STATUS_CHANGE_COST] = Float8GetDatum(status->costs.per_change[0]);
	row.values[STATUS_EARLIER_CHANGE_COST] = Float8GetDatum(status->costs.per_change[1]);
	private_table_put(PRIVATE_STATUS, &row);
}

void
status_demand_rebuild(Oid relid, RebuildDemand demand)
{
	TableStatus status;

	Assert(lock_is_held(relid, LOCK_TO_REFRESH));

	/* This keeps out a rewrite of the table, which updates the same row of _status. */
	LockRelationOid(relid, AccessShareLock);
	status = status_read(relid, NULL);
	if (status.epoch == 0)
		return;
	status.fingerprint = demand;
	status_write(&status);
}
