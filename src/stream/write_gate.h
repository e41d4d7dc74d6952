/*
 * write_gate.h
 *	  Hold up a write to a stream's table for as long as nothing would capture it.
 *
 * The functions for writes return once the write will be captured, or after a few seconds.
 * They raise no error, but for a cancel.  Where all is captured, each tests one variable.
 */
#ifndef DT_STREAM_WRITE_GATE_H
#define DT_STREAM_WRITE_GATE_H

#include "nodes/pg_list.h"

/* Call with the range table of each query and of each COPY, before it writes. */
extern void write_gate_before_query(List *range_table);

/*
 * Call before a utility statement takes its locks, which would keep a restored stream from starting.
 * This waits as a write does, and then for as long as the tables of such a stream are being compared.
 */
extern void write_gate_before_statement(const Node *statement);

extern void write_gate_before_truncate(Oid relid);

/* Call when a schema is searched.  A subscription's worker does that before it first writes a table. */
extern void write_gate_note_schema_search(void);

/* Have every session look again at what is captured, once the current transaction has committed. */
extern void write_gate_rearm(void);

#endif
