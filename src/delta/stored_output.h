/*
 * stored_output.h
 *	  Keep an operator's output in a store, so that it retracts what it gave.
 */
#ifndef DT_DELTA_STORED_OUTPUT_H
#define DT_DELTA_STORED_OUTPUT_H

#include "delta/state_table.h"

/* Every Rel here has the store's columns, except "keys". */
extern void stored_fill(Run *run, Store *store, Rel *rows);
extern Rel *stored_groups(Run *run, Store *store, Rel *keys);
extern Rel *stored_apply(Run *run, Store *store, List *terms);

#endif
