/*
 * program.h
 *	  The private side of a plan, and the state of one run of it.
 */
#ifndef DT_DELTA_PROGRAM_H
#define DT_DELTA_PROGRAM_H

#include <setjmp.h>

#include "lib/ilist.h"
#include "utils/hsearch.h"
#include "utils/queryenvironment.h"

#include "delta/delta.h"

/* Past any of these, a query is recomputed in full. */
#define MAX_JOIN_INPUTS 64
#define MAX_QUERY_NESTING 100
#define MAX_OPERATORS 2000
#define MAX_DRY_RUN_STATEMENTS 50000
#define MAX_STATEMENT_RELATIONS 500

typedef struct Op Op;

typedef struct DeltaProgram
{
	MemoryContext context;
	Query *query;

	List *columns;		/* the Column with id n is at n - 1 */
	List *origins;		/* likewise: ColumnOrigin, or NULL */
	List *determinants; /* likewise: for a column of a domain, the id of its image; else 0 */
	Op *root;			/* NULL unless the plan is incremental */
	List *operators;	/* those that the root needs, each after its inputs */
	List *state_tables;

	/* See calls.h.  An inline call is one that no operator makes. */
	bool has_calls;
	bool has_inline_calls;

	/* While the query is being translated. */
	DeltaUntrackedReason untracked_reason;
	void *untracked_arg;
	List *shared_queries;
	int nesting;
	int translated;
	const char *refusal;
	sigjmp_buf refused;

	/* Planned statements, and what outdates them: see statement.c. */
	MemoryContext statement_context;
	HTAB *statements;
	List *relations;
	List *type_hashes;	  /* of pg_type's cache, for the types that it uses */
	bool awaits_relation; /* a function names a relation that does not exist yet */
	uint64 invalidations;
	dlist_node link;
	MemoryContextCallback unlink;
} DeltaProgram;

typedef enum RunMode
{
	/*
	 * Go through every step as if every source had changed, but run nothing.
	 * This finds the indexes that stores need and that sources lack.
	 */
	RUN_DRY,
	RUN_REBUILD,
	RUN_CHANGES
} RunMode;

typedef struct DeltaRun
{
	DeltaProgram *program;
	const DeltaHost *host;
	RunMode mode;
	bool refuses_relative_times;
	bool notes_full_reads; /* rehearsing changes, rather than a rebuild */

	Op *current;		 /* the operator at work */
	int names;			 /* how many it has handed out */
	int statements;		 /* how many were rehearsed */
	List *scratch;		 /* materialized Rels that go when it is done */
	List *kept;			 /* those that go when the run is done */
	struct Rel **deltas; /* by operator number */
	List *sources;
	RowSet **source_changes; /* by position among the sources */
	Oid *state_relids;		 /* by store number; filled on first use */
	QueryEnvironment *environment;
} DeltaRun;

/*
 * Give up on maintaining the query incrementally.  This jumps straight out of
 * translation or rehearsal, so the caller must hold no resource but memory.
 */
extern void refuse(DeltaProgram *program, const char *format, ...) pg_attribute_printf(2, 3)
	__attribute__((noreturn));

#endif
