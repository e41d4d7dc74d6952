/*
 * class_row.h
 *	  Update a relation's row in pg_class, under the tuple lock that the server expects.
 */
#ifndef DT_INTERNALS_CLASS_ROW_H
#define DT_INTERNALS_CLASS_ROW_H

#include "access/htup.h"
#include "catalog/pg_class.h"
#include "utils/relcache.h"

typedef struct ClassRow
{
	Form_pg_class form; /* a copy, for the caller to change */
	Relation catalog;
	HeapTuple tuple;
} ClassRow;

/* Lock the row of a relation, which must exist, and copy it. */
extern ClassRow class_row_begin(Oid relid);

/* Store the copy if "is_changed", and unlock the row.  The next catalog lookup sees the change. */
extern void class_row_end(ClassRow row, bool is_changed);

#endif
