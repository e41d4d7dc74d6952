/*
 * inputs.h
 *	  The relations whose changes one refresh reads.
 */
#ifndef DT_REFRESH_INPUTS_H
#define DT_REFRESH_INPUTS_H

#include "changelog/log.h"
#include "delta/delta.h"
#include "refresh/instant.h"

typedef enum InputRole
{
	INPUT_STAYS,
	INPUT_ARRIVED, /* since the last refresh, so its rows are inserts */
	INPUT_LEFT	   /* its rows are deletes, which with its logged changes undo what the last refresh saw */
} InputRole;

/* A relation that holds rows of a source: itself, a partition or a child. */
typedef struct Input
{
	Oid relid;
	InputRole role;
	bool is_dynamic;
	bool written;	 /* by this transaction since the offset, so the log lacks that */
	bool is_new;	 /* created by this transaction */
	LogOffset *from; /* NULL if it has not been followed so far */
	LogOffset to;
	LogSummary survey;
} Input;

typedef struct Inputs
{
	Oid consumer;
	const DeltaPlan *plan;
	List *all;		 /* Input, each relation once */
	List *left;		 /* Input: members no more, whose rows are to be taken back */
	List *by_source; /* a List of both kinds of Input for each of plan->sources */
	List *abandoned; /* LogOffsets that are of no use after this refresh */
	List *untracked; /* OIDs of inputs whose changes the log may lack until the next refresh */
	uint64 membership;
	bool regrouped; /* members came or went in a way that the inputs do not tell */
} Inputs;

/* What lies between the stored offsets and an instant. */
typedef struct InputsSummary
{
	const char *broken;	  /* why the offsets are of no use; or NULL */
	const char *unlogged; /* why the log does not tell the whole change; or NULL */
	int64 changes;
	bool more_follows;
} InputsSummary;

/*
 * Lock the plan's inputs, and start tracking the new ones, as the owner.
 * "lock_flags" are for the lock that keeps a new input's log.
 */
extern Inputs *inputs_open(Oid consumer, const DeltaPlan *plan, int lock_flags);

extern AttrNumber *input_column_numbers(const Input *input, const DeltaSource *source);

/* Has any base table an offset, or with "even_new", is there one at all? */
extern bool inputs_need_capture(const Inputs *inputs, bool even_new);

/* These need the instant's snapshot to be active. */
extern InputsSummary inputs_summarize(Inputs *inputs, const Instant *instant);
extern bool inputs_have_changes(const Inputs *inputs);
extern RowSet *inputs_read_changes(const Inputs *inputs, const DeltaSource *source);

/* A partition can be attached while its parent is being read.  False if that changes the rows. */
extern bool inputs_are_complete(const Inputs *inputs);

/* Does each base table stand at "later" as it did in "before" at "earlier"? */
extern bool inputs_stood_still(const Inputs *before, const Instant *earlier, const Inputs *inputs,
							   const Instant *later);

extern double inputs_estimate_rows(const Inputs *inputs);

/* Store the surveyed offsets: those that moved, or all after a recomputation. */
extern void inputs_advance(const Inputs *inputs, bool all);

/* Delete a consumer's offset, and tidy the source if that needs no waiting. */
extern void inputs_abandon(Oid consumer, Oid source);

/*
 * Spare the dynamic tables on a member a rebuild, as it leaves these tables.
 * The caller has it to itself.
 */
extern void inputs_note_detached_partition(Oid member, List *ancestors);

#endif
