/*
 * bykey.h
 *	  Operators that recompute the groups which a change touches.
 */
#ifndef DT_DELTA_BYKEY_H
#define DT_DELTA_BYKEY_H

#include "delta/operators/operators.h"
#include "delta/stored_output.h"

typedef struct ByKey ByKey;

struct ByKey
{
	Op op;
	Bitmapset *keys;
	StateTable *state_table;

	/* The output for whole groups of the input, which may be NULL. */
	Rel *(*compute)(const ByKey *op, DeltaRun *run, Rel *rows);
};

extern void by_key_prune(ByKey *op, const Bitmapset *used);
extern Rel *by_key_touched(const ByKey *op, DeltaRun *run);
extern Rel *by_key_rows(Op *op, DeltaRun *run, const RowLookup *lookup);
extern Rel *by_key_delta(Op *op, DeltaRun *run);
extern void by_key_rebuild(Op *op, DeltaRun *run);
extern char *by_key_describe(const Op *op);

#endif
