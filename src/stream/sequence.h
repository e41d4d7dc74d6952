/*
 * sequence.h
 *	  The last metadata$sequence that was consumed from each stream with every_change.
 *
 * A read numbers its rows from there on, in their order.  So the numbers depend on no WAL
 * position, and go on rising wherever the database is moved.  They also go on when the stream
 * is replaced in place.
 */
#ifndef DT_STREAM_SEQUENCE_H
#define DT_STREAM_SEQUENCE_H

#include "utils/snapshot.h"

/* Returns 0 if no row has been consumed.  A NULL snapshot stands for the latest. */
extern int64 stream_sequence_read(Oid stream, Snapshot snapshot);

/* The caller holds LOCK_TO_REFRESH on the stream, or is creating it. */
extern void stream_sequence_write(Oid stream, int64 last);

extern void stream_sequence_forget(Oid stream);

#endif
