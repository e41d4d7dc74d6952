/*
 * run.h
 *	  Run a plan's operators in order.
 */
#ifndef DT_DELTA_RUN_H
#define DT_DELTA_RUN_H

#include "delta/program.h"

extern void run_dry(DeltaPlan *plan);

#endif
