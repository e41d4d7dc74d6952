/*
 * pipeline.h
 *	  A dynamic table and its ancestors, to be brought to one instant.
 */
#ifndef DT_REFRESH_PIPELINE_H
#define DT_REFRESH_PIPELINE_H

#include "catalog/graph.h"
#include "refresh/table.h"

typedef struct Member
{
	GraphNode *node;
	Refresh refresh;
	ErrorData *error;		/* its own */
	struct Member *blocker; /* itself or the ancestor that failed; or NULL */
	bool failure_recorded;
} Member;

typedef struct Pipeline
{
	Graph *graph;
	List *members;		  /* each after its inputs, so the target is last */
	Member **by_position; /* NULL for a node that is left out */
	uint64 epoch;
} Pipeline;

/*
 * Take the members' refresh locks.  A scheduled refresh does not wait for them,
 * and gets NULL if one is taken; its locks last past the commit.  There are no
 * members if the target is no longer a dynamic table.
 */
extern Pipeline *pipeline_open(Oid target, RefreshTrigger trigger, TimestampTz due);

/* These leave a member's own failure in the member, and raise other errors. */
extern Instant pipeline_take_instant(const Pipeline *pipeline, List *members, bool even_new);

/* "reached", unless it is NULL, is told of each.  Only a scheduled refresh goes on after a failure. */
extern void pipeline_run(const Pipeline *pipeline, List *members, const Instant *instant, void (*reached)(Oid relid));

/*
 * After pipeline_run(): has a member taken in the rows of a partition that was
 * attached after the instant, which the pipeline's other tables may lack?
 */
extern bool pipeline_passed_instant(const Pipeline *pipeline, List *members);

/* Raises a serialization failure if so. */
extern void pipeline_require_one_instant(const Pipeline *pipeline, List *members);

/* Mark a member as held back by a failed ancestor. */
extern void pipeline_block(Member *member, Member *failed, const Instant *instant);

extern bool pipeline_needs_capture(List *members, bool even_new);

/* Once prepared: does the target's owner lack a privilege?  It then does not get to run the ancestors. */
extern bool pipeline_is_denied(const Pipeline *pipeline);

#endif
