/*
 * virtual.h
 *	  Compute the virtual generated columns of a stream on a table.
 */
#ifndef DT_STREAM_VIRTUAL_H
#define DT_STREAM_VIRTUAL_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"

#include "stream/declaration.h"

typedef struct VirtualColumns VirtualColumns;

/*
 * A TargetEntry for each virtual generated column of a stream on a table.  Its resno and
 * its Vars are positions among the stream's columns.
 */
extern List *virtual_expressions(const Stream *stream);

/* Prepare those expressions for rows of "desc".  Returns NULL if there are none. */
extern VirtualColumns *virtual_begin(List *expressions, TupleDesc desc);

/* Compute the virtual columns of a row, in place.  Their values are valid until the next call. */
extern void virtual_fill(VirtualColumns *columns, Datum *values, bool *nulls);

#endif
