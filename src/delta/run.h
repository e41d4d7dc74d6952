/*
 * run.h
 *	  Run a plan's operators in order.
 */
#ifndef DT_DELTA_RUN_H
#define DT_DELTA_RUN_H

#include "delta/program.h"

/*
 * Do the dry run of a plan whose operators are prepared.  It leaves its findings in
 * Op.full_reads, Op.missing_indexes and StateTable.indexed, in the current memory context,
 * and may call refuse().
 */
extern void run_dry(DeltaPlan *plan);

#endif
