/*
 * table.h
 *	  Refresh one dynamic table, whose inputs already stand at the instant.
 *
 * Callers hold its refresh lock.
 */
#ifndef DT_REFRESH_TABLE_H
#define DT_REFRESH_TABLE_H

#include "catalog/definition.h"
#include "refresh/history.h"
#include "refresh/inputs.h"
#include "refresh/status.h"

/* When a refresh runs the whole query although nothing that it follows has changed. */
typedef enum RecomputePolicy
{
	RECOMPUTE_NEVER,
	RECOMPUTE_IF_FULL, /* if the table is not maintained incrementally */
	RECOMPUTE_ALWAYS
} RecomputePolicy;

typedef struct Refresh
{
	/* The caller sets the table, the trigger and the time queued. */
	HistoryEntry entry;
	RecomputePolicy recompute;

	/* From refresh_prepare(). */
	Oid owner;
	Definition *definition;
	TableStatus status;
	DeltaPlan *plan;
	uint64 fingerprint;
	Inputs *inputs;

	/* From refresh_run(). */
	bool more_follows; /* changes after the instant have been captured already */
	bool was_ordinary; /* its duration says something of the next */
} Refresh;

/* Plan it, lock its sources and start tracking them. */
extern void refresh_prepare(Refresh *refresh);

/* Store how it will be refreshed, for a table whose first load comes later. */
extern void refresh_record_plan(Refresh *refresh);

/* After an error, which this returns, nothing has changed. */
extern ErrorData *refresh_run(Refresh *refresh, const Instant *instant);

/* The first way only, in the caller's subtransaction.  Raises its errors. */
extern void refresh_run_once(Refresh *refresh, const Instant *instant);

/* What would turn the table into its query's result at the instant. */
extern RowSet *refresh_difference(const Refresh *refresh, const Instant *instant);

/* Delete all that is kept for a table that was dropped or made plain. */
extern void refresh_forget(Oid relid);

#endif
