/*
 * lookup.h
 *	  Ask an operator for the rows that match some other rows.
 */
#ifndef DT_DELTA_LOOKUP_H
#define DT_DELTA_LOOKUP_H

#include "delta/compare.h"
#include "delta/rel.h"

/* Matches a row if all the conditions hold with some one row of the probe. */
typedef struct RowLookup
{
	Rel *probe;
	bool single; /* the probe has just one row */

	/* Never empty.  Each is a Comparison whose outer side is on the probe, or "x IS NULL". */
	List *conds;
} RowLookup;

/* These return NULL, which asks for all rows, when no condition serves. */
extern RowLookup *lookup_create(Rel *probe, List *conds, const Op *target);
extern RowLookup *lookup_narrow(const RowLookup *lookup, List *conds, const Op *target);
extern const RowLookup *lookup_if_applicable(const RowLookup *lookup);
extern const RowLookup *lookup_for_input(const RowLookup *lookup, const Op *input);

extern Expr *lookup_target(const void *cond);
extern bool lookup_is_equality(const void *cond);

extern Rel *lookup_restrict(DeltaRun *run, Rel *rows, const RowLookup *lookup);
extern Rel *lookup_fetch(Op *op, DeltaRun *run, const RowLookup *lookup);
extern Rel *lookup_not_distinct(Op *op, DeltaRun *run, Rel *probe, List *pairs);
extern Rel *lookup_groups(Op *op, DeltaRun *run, Rel *probe, const Bitmapset *keys);

#endif
