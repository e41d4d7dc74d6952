/*
 * rel.h
 *	  Intermediate results: SQL that is yet to run, or rows that it gave.
 *
 * NULL is the empty result.  Every function here accepts it.
 */
#ifndef DT_DELTA_REL_H
#define DT_DELTA_REL_H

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

extern char *rel_new_alias(Run *run);
extern Rel *rel_unit(Run *run);
extern Rel *rel_from_sql(Run *run, const Bitmapset *columns, const char *select, int relations);
extern Rel *rel_from_set(Run *run, const Bitmapset *columns, RowSet *set);
extern Rel *rel_from_changes(Run *run, const Bitmapset *columns, RowSet *set);
extern RowSet *rel_new_set(Run *run, const Bitmapset *columns);
extern char *rel_select_list(Run *run, const Bitmapset *columns, List *bindings, const char *weight);

/* Columns that are not bound pass through. */
extern Rel *rel_select(Run *run, Rel *input, const Bitmapset *columns, List *bindings, List *conds);
extern Rel *rel_select_where(Run *run, Rel *input, const Bitmapset *columns, List *bindings,
							 const char *where);
extern Rel *rel_filter(Run *run, Rel *input, List *conds);
extern Rel *rel_pad(Run *run, Rel *input, const Bitmapset *columns);
extern Rel *rel_negate(Rel *input);
extern Rel *rel_additions(Run *run, Rel *input);
extern Rel *rel_removals(Run *run, Rel *input);
extern Rel *rel_distinct(Run *run, Rel *input, const Bitmapset *columns);
extern Rel *rel_join(Run *run, List *inputs, const Bitmapset *columns, List *conds);
extern Rel *rel_left_join(Run *run, Rel *left, Rel *right, const Bitmapset *columns, List *conds);
extern Rel *rel_union(Run *run, List *inputs, const Bitmapset *columns);

extern void rel_append_to(Run *run, Rel *input, const Bitmapset *columns, RowSet *set);
extern Rel *rel_materialize(Run *run, Rel *input);
extern Rel *rel_sum(Run *run, List *terms, const Bitmapset *columns);

extern void rel_keep(Run *run, Rel *rel);
extern void rel_release(Run *run, List **rels);

#endif
