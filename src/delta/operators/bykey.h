/*
 * bykey.h
 *	  Operators that recompute the groups which a change touches.
 */
#ifndef DT_DELTA_BYKEY_H
#define DT_DELTA_BYKEY_H

#include "delta/operators/operators.h"
#include "delta/stored_output.h"

typedef struct ByKey ByKey;

/* The part that these operators have in common.  Each embeds it as its first field. */
struct ByKey
{
	Op op;
	Bitmapset *keys;		 /* the columns that make a group; empty for a single group */
	StateTable *state_table; /* the operator's output */

	/* Returns the output for some whole groups of the input.  "rows" has no weights, and may be NULL. */
	Rel *(*compute)(const ByKey *op, DeltaRun *run, Rel *rows);
};

/* Declare the state table, and demand from the input the keys and the "used" columns. */
extern void by_key_prune(ByKey *op, const Bitmapset *used);

/* Return the keys of the groups that the input's changes touch, each once and materialized; or NULL. */
extern Rel *by_key_touched(const ByKey *op, DeltaRun *run);

/* Methods for OpMethods. */
extern Rel *by_key_rows(Op *op, DeltaRun *run, const RowLookup *lookup);
extern Rel *by_key_delta(Op *op, DeltaRun *run);
extern void by_key_rebuild(Op *op, DeltaRun *run);
extern char *by_key_describe(const Op *op);

#endif
