/*
 * stored_output.h
 *	  Keep an operator's output in a store, so that it retracts what it gave.
 */
#ifndef DT_DELTA_STORED_OUTPUT_H
#define DT_DELTA_STORED_OUTPUT_H

#include "delta/state_table.h"

/* Every Rel here has the store's columns, except "keys". */
extern void stored_output_fill(DeltaRun *run, StateTable *state_table, Rel *rows);
extern Rel *stored_output_groups(DeltaRun *run, StateTable *state_table, Rel *keys);
extern Rel *stored_output_apply(DeltaRun *run, StateTable *state_table, List *terms);

#endif
