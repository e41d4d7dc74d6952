/*
 * output.h
 *	  Turn changes into a stream's rows.
 */
#ifndef DT_STREAM_OUTPUT_H
#define DT_STREAM_OUTPUT_H

#include "nodes/execnodes.h"

#include "delta/rowset.h"
#include "stream/row_id.h"
#include "stream/source.h"

typedef struct StreamOutput StreamOutput;

/*
 * Prepare to add rows, with their metadata columns, to the tuplestore of a set-returning
 * function.  With every_change, their numbers follow "last_sequence".
 */
extern StreamOutput *output_begin(ReturnSetInfo *result, RowIdState *row_ids, const StreamSource *source, int64 last_sequence);

/* Add the rows for net changes, and free "changes". */
extern void output_net_changes(StreamOutput *output, RowSet *changes);

/* For every_change: add the rows for the next change.  This is a ChangeVisitor, whose "arg" is the StreamOutput. */
extern void output_change(const LogChange *change, void *arg);

/* The metadata$sequence of the last row so far. */
extern int64 output_last_sequence(const StreamOutput *output);

#endif
