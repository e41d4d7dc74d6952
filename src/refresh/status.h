/*
 * status.h
 *	  A dynamic table's row in the private table _status: where its last refresh left it.
 */
#ifndef DT_REFRESH_STATUS_H
#define DT_REFRESH_STATUS_H

#include "datatype/timestamp.h"
#include "utils/snapshot.h"

#include "refresh/cost.h"

/* Stored in place of the fingerprint, so that no plan matches it.  The history tells which it was. */
typedef enum RebuildDemand
{
	REBUILD_FOR_NEW_DATABASE = 1,
	REBUILD_FOR_NEW_ANSWERS
} RebuildDemand;

typedef struct TableStatus
{
	Oid relid;

	/* The end of the table's own change log, which its consumers read. */
	uint64 epoch; /* 0 before the first load */
	int64 next_batch;

	/* What the rows were computed for.  If any of these has changed since, the table is rebuilt. */
	Oid filenode;		   /* the table's own */
	uint64 fingerprint;	   /* of the plan, its settings and what its functions read; or a RebuildDemand */
	uint64 partition_hash; /* of the sources; see inputs.c */

	bool state_valid;		 /* the state tables match the rows; false after METHOD_RECOMPUTE */
	bool polled;			 /* the result can change without a logged change, so the table is never idle */
	const char *full_reason; /* why the table is not incremental; or NULL */

	TimestampTz data_timestamp; /* 0 before the first load; util/freshness.h may have a later one */
	int64 rows;
	int64 duration; /* of the last refresh with Refresh.was_ordinary, in microseconds; or 0 */
	RefreshCosts costs;

	int failures;		   /* consecutive failures of scheduled refreshes */
	TimestampTz failed_at; /* the end of the last of those */
} TableStatus;

/* If the table has no status, all fields but the OID are zero.  A NULL snapshot means the latest. */
extern TableStatus status_read(Oid relid, Snapshot snapshot);

/*
 * The caller keeps refreshes out: it holds the table's consumer lock, LOCK_TO_REDEFINE or
 * AccessExclusiveLock, or has just created the table.
 */
extern void status_write(const TableStatus *status);

/* Make the next refresh rebuild.  The caller holds the table's consumer lock. */
extern void status_demand_rebuild(Oid relid, RebuildDemand demand);

#endif
