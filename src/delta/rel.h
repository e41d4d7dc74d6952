/*
 * rel.h
 *	  Intermediate results: SQL that is yet to run, or rows that it gave.
 *
 * NULL is the empty result.  Every function here accepts it.
 */
#ifndef DT_DELTA_REL_H
#define DT_DELTA_REL_H

#include "delta/binding.h"
#include "delta/sqltext.h"

typedef struct Rel
{
	Bitmapset *columns;
	const char *from;	/* as an item of FROM */
	const char *weight; /* as SQL over that item; NULL if each row counts once */
	int relations;		/* how many the SQL scans */
	int64 spread;		/* at most how many references one column becomes when the planner merges the SQL */

	const char *select; /* as a statement, unless it is materialized */
	RowSet *set;		/* its rows, if it is, and this is no rehearsal */
	const char *name;	/* of that set */
	bool consolidated;
} Rel;

extern char *rel_new_alias(DeltaRun *run);
extern Rel *rel_unit(DeltaRun *run);
extern Rel *rel_from_sql(DeltaRun *run, const Bitmapset *columns, const char *select, int relations);
extern Rel *rel_from_set(DeltaRun *run, const Bitmapset *columns, RowSet *set);
extern Rel *rel_from_changes(DeltaRun *run, const Bitmapset *columns, RowSet *set);
extern RowSet *rel_new_set(DeltaRun *run, const Bitmapset *columns);
extern char *rel_select_list(DeltaRun *run, const Bitmapset *columns, List *bindings, const char *weight);

/* Columns that are not bound pass through. */
extern Rel *rel_select(DeltaRun *run, Rel *input, const Bitmapset *columns, List *bindings, List *conds);
extern Rel *rel_select_where(DeltaRun *run, Rel *input, const Bitmapset *columns, List *bindings,
							 const char *where);
extern Rel *rel_filter(DeltaRun *run, Rel *input, List *conds);
extern Rel *rel_pad(DeltaRun *run, Rel *input, const Bitmapset *columns);
extern Rel *rel_negate(Rel *input);
extern Rel *rel_additions(DeltaRun *run, Rel *input);
extern Rel *rel_removals(DeltaRun *run, Rel *input);
extern Rel *rel_distinct(DeltaRun *run, Rel *input, const Bitmapset *columns);
extern Rel *rel_join(DeltaRun *run, List *inputs, const Bitmapset *columns, List *conds);
extern Rel *rel_left_join(DeltaRun *run, Rel *left, Rel *right, const Bitmapset *columns, List *conds);
extern Rel *rel_union(DeltaRun *run, List *inputs, const Bitmapset *columns);

extern void rel_append_to(DeltaRun *run, Rel *input, const Bitmapset *columns, RowSet *set);
extern Rel *rel_materialize(DeltaRun *run, Rel *input);
extern Rel *rel_sum(DeltaRun *run, List *terms, const Bitmapset *columns);

extern void rel_keep(DeltaRun *run, Rel *rel);
extern void rel_release(DeltaRun *run, List **rels);

#endif
