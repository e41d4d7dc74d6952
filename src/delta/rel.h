/*
 * rel.h
 *	  Intermediate results: SQL that is yet to run, or the rows that it gave.
 *
 * Operators do their work by composing Rels.  Most functions here only wrap the SQL of
 * their inputs in more SQL.  Nothing is executed until a Rel is "materialized", which runs
 * its SQL into a RowSet.  Later SQL reads that set as a named tuplestore.
 *
 * A NULL Rel is a result that is known to be empty, and the functions here accept it for
 * any input.  A materialized Rel is never empty.  Its rows are freed at the end of the
 * current operator's turn, unless rel_keep() is called.
 */
#ifndef DT_DELTA_REL_H
#define DT_DELTA_REL_H

#include "delta/binding.h"
#include "delta/sqltext.h"

typedef struct Rel
{
	Bitmapset *columns;
	const char *from;	/* the Rel as an item of FROM */
	const char *weight; /* an SQL expression on that item; NULL if each row counts once */
	int relations;		/* how many relations the SQL scans */

	/* At most how many copies of one column the planner makes if it flattens the SQL. */
	int64 spread;

	const char *select; /* the Rel as a statement; NULL if materialized or negated */
	RowSet *set;		/* its rows, if it is materialized and this is no dry run */
	const char *name;	/* the name under which statements read that set */
	bool consolidated;	/* it is materialized, and no row is both added and removed */
} Rel;

/*
 * Return an alias that is unique in the run.  The same steps give the same aliases at
 * every refresh, so that cached plans are found again by their text.
 */
extern char *rel_new_alias(DeltaRun *run);

/* One row with no columns. */
extern Rel *rel_unit(DeltaRun *run);

/*
 * Wrap a SELECT whose rows each count once.  Its select list must be as rel_select_list()
 * writes it.  "relations" is the number of relations that it scans.
 */
extern Rel *rel_from_sql(DeltaRun *run, const Bitmapset *columns, const char *select, int relations);

/* Make a materialized Rel, which takes over a set from rel_new_set().  An empty set gives NULL. */
extern Rel *rel_from_set(DeltaRun *run, const Bitmapset *columns, RowSet *set);

/* As rel_from_set(), but first let additions and removals of the same row cancel. */
extern Rel *rel_from_changes(DeltaRun *run, const Bitmapset *columns, RowSet *set);

/* Make an empty set for rows of these columns.  Returns NULL in a dry run. */
extern RowSet *rel_new_set(DeltaRun *run, const Bitmapset *columns);

/*
 * Write a select list of the columns in order and then the weight, which is 1 if "weight"
 * is NULL.  A column that has a binding is computed by it.
 */
extern char *rel_select_list(DeltaRun *run, const Bitmapset *columns, List *bindings, const char *weight);

/*
 * Filter and project.  Of "columns", those with a binding are computed and the others come
 * from the input.  rel_select() returns the input itself if there is nothing to do.
 * rel_select_where() takes its condition as SQL, which may be "", and always makes a new
 * Rel.
 */
extern Rel *rel_select(DeltaRun *run, Rel *input, const Bitmapset *columns, List *bindings, List *conds);
extern Rel *rel_select_where(DeltaRun *run, Rel *input, const Bitmapset *columns, List *bindings,
							 const char *where);

extern Rel *rel_filter(DeltaRun *run, Rel *input, List *conds);

/* Give exactly "columns", with NULL for those that the input lacks. */
extern Rel *rel_pad(DeltaRun *run, Rel *input, const Bitmapset *columns);

/* The same rows with the opposite weights.  The result shares the input's alias. */
extern Rel *rel_negate(Rel *input);

/* The rows that weighted changes add, without weights: each is repeated as often as its weight says. */
extern Rel *rel_additions(DeltaRun *run, Rel *input);

/* Those of the weighted changes that remove rows, with their negative weights. */
extern Rel *rel_removals(DeltaRun *run, Rel *input);

/* Each combination of the columns' values once, whatever the weights. */
extern Rel *rel_distinct(DeltaRun *run, Rel *input, const Bitmapset *columns);

/* An inner join, which multiplies the weights. */
extern Rel *rel_join(DeltaRun *run, List *inputs, const Bitmapset *columns, List *conds);

/* A left join, which keeps the left side's weights.  The right side must have no weights. */
extern Rel *rel_left_join(DeltaRun *run, Rel *left, Rel *right, const Bitmapset *columns, List *conds);

/* UNION ALL of the given columns of the inputs. */
extern Rel *rel_union(DeltaRun *run, List *inputs, const Bitmapset *columns);

/* Add the given columns of the input's rows to a set, running the input's SQL if it is not materialized. */
extern void rel_append_to(DeltaRun *run, Rel *input, const Bitmapset *columns, RowSet *set);

/* Run the input's SQL, unless it is materialized already.  Returns NULL if there are no rows. */
extern Rel *rel_materialize(DeltaRun *run, Rel *input);

/* Add up a list of Rels of changes.  The result is materialized and consolidated, or NULL. */
extern Rel *rel_sum(DeltaRun *run, List *terms, const Bitmapset *columns);

/* If the Rel is materialized, let its rows last until the end of the run. */
extern void rel_keep(DeltaRun *run, Rel *rel);

/* Free the rows of run->scratch or run->kept, and empty that list. */
extern void rel_release(DeltaRun *run, List **rels);

#endif
