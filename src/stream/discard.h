/*
 * discard.h
 *	  Tell the user who drops or replaces a stream that its pending changes go with it.
 */
#ifndef DT_STREAM_DISCARD_H
#define DT_STREAM_DISCARD_H

#include "nodes/parsenodes.h"

/* What a stream held just before it was dropped or replaced. */
typedef struct Discard Discard;

/* Call with AccessExclusiveLock on the stream.  This waits for capture only briefly, and not at all if capture is down. */
extern Discard *discard_measure(Oid stream);

/* Raise a notice, unless the stream had nothing to lose. */
extern void discard_report(const Discard *discard);

/* After an ALTER TABLE: raise an error if it changes a type, and this transaction has discarded changes of its table. */
extern void discard_check_alter(const AlterTableStmt *statement);

#endif
