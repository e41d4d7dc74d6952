/*
 * stored_output.h
 *	  Keep an operator's output in a state table, so that the operator can retract
 *	  exactly the rows that it gave.
 *
 * The table has one heap row for each copy of a row that the operator has given.
 */
#ifndef DT_DELTA_STORED_OUTPUT_H
#define DT_DELTA_STORED_OUTPUT_H

#include "delta/state_table.h"

/* In a rebuild, create the table and fill it with these rows, which have exactly its columns. */
extern void stored_output_fill(DeltaRun *run, StateTable *state_table, Rel *rows);

/*
 * Return the stored rows of some groups, materialized and without weights.  "keys" is
 * materialized, has exactly the table's key columns, and has each group once.
 */
extern Rel *stored_output_groups(DeltaRun *run, StateTable *state_table, Rel *keys);

/*
 * Add up the terms, which are Rels of changes, write the sum to the table, and return the
 * sum.  Removing a row that is not stored raises ERRCODE_DATA_CORRUPTED.
 */
extern Rel *stored_output_apply(DeltaRun *run, StateTable *state_table, List *terms);

#endif
