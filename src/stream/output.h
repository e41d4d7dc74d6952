/*
 * output.h
 *	  Turn net changes into a stream's rows.
 */
#ifndef DT_STREAM_OUTPUT_H
#define DT_STREAM_OUTPUT_H

#include "nodes/execnodes.h"

#include "delta/rowset.h"
#include "stream/row_id.h"
#include "stream/source.h"

/*
 * Add the rows for "changes", with their metadata columns, to the tuplestore of a
 * set-returning function.  Frees "changes".
 */
extern void output_stream_rows(ReturnSetInfo *result, RowSet *changes, RowIdState *row_ids, const StreamSource *source);

#endif
