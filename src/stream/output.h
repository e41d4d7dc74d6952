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

/* Add them, with their metadata, to a function's result.  Frees "changes". */
extern void output_stream_rows(ReturnSetInfo *result, RowSet *changes, Identities *identities, const Source *source);

#endif
