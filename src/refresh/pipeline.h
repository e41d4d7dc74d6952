/*
 * pipeline.h
 *	  Bring a dynamic table and its ancestors to one instant.
 *
 * pipeline.c describes the steps, and the locks and the snapshot of each.  Where a function takes
 * "tables", that is pipeline->tables or a part of it, in the same order.
 */
#ifndef DT_REFRESH_PIPELINE_H
#define DT_REFRESH_PIPELINE_H

#include "catalog/graph.h"
#include "refresh/table.h"

/* One dynamic table of a pipeline. */
typedef struct PipelineTable
{
	GraphNode *node;
	Refresh refresh;
	ErrorData *error;			   /* why its own refresh failed; or NULL */
	struct PipelineTable *blocker; /* the table that failed: itself or an ancestor; or NULL */
	bool failure_recorded;		   /* scheduled.c has put the failure into the history */
} PipelineTable;

typedef struct Pipeline
{
	Graph *graph;
	List *tables;				 /* PipelineTable, each after its inputs, so the target is last */
	PipelineTable **by_position; /* by GraphNode.position; NULL for an ancestor that is skipped */
	uint64 epoch;				 /* of the change log, from capture_await_epoch() */
} Pipeline;

/*
 * Step 1: find the pipeline's tables and take their consumer locks.  "due" is when the refresh
 * should have begun.  The pipeline has no tables if the target is no longer a dynamic table.
 *
 * A scheduled refresh does not wait for the locks, and gets NULL if one is busy; those that it gets
 * last past the commit.  It also skips the target's GraphNode.manual_root, with that table's
 * ancestors.
 */
extern Pipeline *pipeline_open(Oid target, RefreshTrigger trigger, TimestampTz due);

/*
 * Steps 2 and 3: prepare the tables, and take an instant for the caller to release.  Waits for
 * capture if pipeline_needs_capture() says so.  A table that cannot be prepared keeps its error.
 */
extern Instant pipeline_take_instant(const Pipeline *pipeline, List *tables, bool even_without_offset);

/*
 * Step 4: refresh the tables.  "reached", unless it is NULL, is called before each.  A table that
 * fails keeps its error, and only a scheduled refresh then goes on to the next.
 */
extern void pipeline_run(const Pipeline *pipeline, List *tables, const Instant *instant, void (*reached)(Oid relid));

/*
 * After pipeline_run(): has one of the tables read the rows of a partition that was attached after
 * the instant?  The pipeline's other tables may lack those rows.
 */
extern bool pipeline_read_past_instant(const Pipeline *pipeline, List *tables);

/* Raise a serialization failure if pipeline_read_past_instant() is true. */
extern void pipeline_require_one_instant(const Pipeline *pipeline, List *tables);

/* Note in a table and its history entry that it is not refreshed, because its ancestor "failed" failed. */
extern void pipeline_mark_upstream_failed(PipelineTable *table, PipelineTable *failed, const Instant *instant);

/* Is inputs_need_capture() true of any of these prepared tables that has not failed? */
extern bool pipeline_needs_capture(List *tables, bool even_without_offset);

/*
 * Did preparing the target fail for lack of a privilege?  The caller must then not refresh the
 * ancestors, which the target's owner may have no right to set off.
 */
extern bool pipeline_is_denied(const Pipeline *pipeline);

#endif
