/*
 * insert.h
 *	  Add a row to one of the extension's relations, with options of heap_insert().
 */
#ifndef DT_MODEL_INSERT_H
#define DT_MODEL_INSERT_H

#include "catalog/private_table.h"

/* The table is open, and locked for writing.  Returns where the row is. */
extern ItemPointerData insert_with_options(Relation table, PrivateRow *row, int options);

#endif
