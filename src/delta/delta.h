/*
 * delta.h
 *	  The delta engine: from a query and its sources' changes to the changes
 *	  of its result.
 *
 * The engine knows nothing of the change log or the catalog.  Its caller, the
 * host, hands in changes and storage.  For every call the host has locked the
 * sources, become the table's owner, checked the privileges that the query
 * needs and applied the table's settings.  For the calls that read data it has
 * also pushed the snapshot to read under, which must show the stores as the
 * last refresh left them.  The engine reads under a copy that also shows the
 * transaction's latest writes.
 */
#ifndef DT_DELTA_DELTA_H
#define DT_DELTA_DELTA_H

#include "nodes/parsenodes.h"

#include "delta/rowset.h"

/* See DeltaPlan.refuses_relative_times. */
#define ERRCODE_RELATIVE_TIME MAKE_SQLSTATE('2', '2', 'R', '0', '1')

/* A table whose changes the result follows. */
typedef struct DeltaSource
{
	Oid relid;
	bool inherit;		/* read with its partitions or children */
	Bitmapset *columns; /* attribute numbers that matter; may be empty */
	TupleDesc desc;		/* those columns, in ascending order */
} DeltaSource;

/* A non-unique index on one column of a store. */
typedef struct DeltaStateIndex
{
	AttrNumber column;
	bool use_hash; /* a hash index, for values of any width; else B-tree */
} DeltaStateIndex;

/* A heap in which an operator keeps state between refreshes. */
typedef struct DeltaStateSpec
{
	int number;		/* from 0 */
	TupleDesc desc; /* names, types and collations */
	List *indexes;	/* DeltaStateIndex */
} DeltaStateSpec;

/* Why the host cannot supply a relation's changes, as a phrase; or NULL. */
typedef const char *(*DeltaUntrackedReason)(void *arg, Oid relid, bool inherit);

typedef struct DeltaHost
{
	void *arg;

	/*
	 * The source's changes since the last refresh, in source->desc and in any
	 * order, or NULL for none.  Called once per source; the engine frees it.
	 */
	RowSet *(*source_changes)(void *arg, const DeltaSource *source);

	/* A rebuild makes each store, fills it, and then has it indexed. */
	Oid (*create_store)(void *arg, const DeltaStateSpec *spec);
	void (*index_store)(void *arg, const DeltaStateSpec *spec, Oid relid);

	/* The store that the last rebuild made.  The owner can SELECT from it. */
	Oid (*find_store)(void *arg, int number);
} DeltaHost;

typedef struct DeltaPlan
{
	/* Why the query cannot be maintained incrementally; NULL if it can. */
	const char *full_reason;
	bool incremental; /* it can, and that was asked for */

	List *sources; /* DeltaSource: every relation whose changes are known */
	bool polled;   /* the result can change while none of the sources does */
	bool has_stores;

	/*
	 * The query converts text to times, so it reads the clock if its data has
	 * text such as "now".  The host may then set the second flag, to have such
	 * text raise ERRCODE_RELATIVE_TIME, and clear it only for delta_recompute().
	 */
	bool converts_times;
	bool refuses_relative_times;

	/*
	 * OIDs of the tables and views that the query reads through functions which
	 * are declared immutable.  The host must rebuild when their rows change.
	 */
	List *function_reads;
	bool function_reads_clock;	  /* such a function reads the clock, so the host must always rebuild */
	uint64 function_reads_digest; /* for the host's use */

	/*
	 * Every refresh runs the query again, so the two fields on what functions
	 * read were cleared.  The host must still discard those functions' plans.
	 */
	bool replans_functions;

	/* The host may set this if there are no stores: read under its snapshot as it is. */
	bool keep_command_id;

	/*
	 * Covers the query, the views, functions, types and constraints that it
	 * relies on, and the layout of the stores.  It is the same in every
	 * process.  Unless delta_plan_admits() the last refresh's, rebuild.
	 */
	uint64 fingerprint;

	/* A host that can rebuild adds this to the fingerprint.  See Dependencies.precautions. */
	uint64 precautions;

	/* Private: the enum labels in the fingerprint, and the part of it that is from dependencies.c. */
	List *labels;
	uint64 indirect;

	TupleDesc result_desc;
	List *key; /* result columns, from 1, that identify a row; or NIL */

	struct DeltaProgram *program; /* private */
} DeltaPlan;

/* One operator, for explain(). */
typedef struct DeltaStep
{
	int depth;
	const char *name;
	const char *rule;
	const char *detail;		   /* or NULL */
	const char *full_read;	   /* when a change reads a whole input; or NULL */
	const char *missing_index; /* CREATE INDEX statements; or NULL */
} DeltaStep;

/*
 * Plan a query that has been through the rewriter.  The plan has its own
 * memory context under the current one; delta_plan_keep() lets it, and the
 * statements that it has planned, outlive the transaction.
 */
extern DeltaPlan *delta_plan_create(Query *query, bool incremental,
									DeltaUntrackedReason untracked_reason, void *arg);
extern void delta_plan_keep(DeltaPlan *plan);
extern void delta_plan_free(DeltaPlan *plan);

/* Have its statements planned again. */
extern void delta_plan_forget_statements(DeltaPlan *plan);

/* False once a catalog change may have outdated it.  Lock the sources first. */
extern bool delta_plan_is_current(const DeltaPlan *plan);

/*
 * Is "then" the fingerprint that it has "now", or had before labels were added
 * to enums, or had in version 0.1.0?  The host may have added a number of its
 * own to both.
 */
extern bool delta_plan_admits(const DeltaPlan *plan, uint64 now, uint64 then);

/* The query's rows, by running it as it is.  Touches no store. */
extern RowSet *delta_recompute(DeltaPlan *plan);

/* The query's rows, making every store anew.  For incremental plans. */
extern RowSet *delta_rebuild(DeltaPlan *plan, const DeltaHost *host);

/*
 * The result's changes, consolidated, bringing the stores up to date.
 *
 * This and delta_rebuild() may evaluate an expression on a row that the query
 * itself would have skipped.  After an error, try delta_recompute().  State
 * that contradicts the changes raises ERRCODE_DATA_CORRUPTED.
 */
extern RowSet *delta_changes(DeltaPlan *plan, const DeltaHost *host);

/*
 * May the result of a polled plan have changed, given that no source has?
 * Writes nothing.  "host" is used by incremental plans only.
 */
extern bool delta_poll(DeltaPlan *plan, const DeltaHost *host);

/* DeltaSteps, each before its inputs. */
extern List *delta_explain(DeltaPlan *plan);

#endif
