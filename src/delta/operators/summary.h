/*
 * summary.h
 *	  An accumulator as an SQL aggregate, so that a rebuild can leave grouping
 *	  to the executor and its parallel workers.
 */
#ifndef DT_DELTA_SUMMARY_H
#define DT_DELTA_SUMMARY_H

#include "delta/operators/accumulator.h"

extern Oid summary_type(const Accumulator *accumulator);

/*
 * A materialized row for each group and spelling of its key, with each
 * accumulator's summary, and the number of rows as its weight.
 */
extern Rel *summaries_of(DeltaRun *run, Rel *rows, const Bitmapset *keys, List *accumulators);

/* As accumulator_add() for each of the values that a summary stands for. */
extern void summary_add(AccumulatorInfo *info, AccumulatorState *state, Datum summary, MemoryContext memory);

#endif
