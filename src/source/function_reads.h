/*
 * function_reads.h
 *	  Notice changes of the tables that a query reads through functions.
 */
#ifndef DT_SOURCE_FUNCTION_READS_H
#define DT_SOURCE_FUNCTION_READS_H

#include "delta/delta.h"

/* Keep them from being truncated or rewritten.  This comes before the snapshot. */
extern void function_reads_lock(const DeltaPlan *plan);

/*
 * A number that changes with their rows, under the active snapshot; 0 if there
 * are no such tables.  It is new each time if a function reads the clock, or a
 * table under a row policy.  Also discards plans that were made for other rows.
 */
extern uint64 function_reads_digest(DeltaPlan *plan);

#endif
