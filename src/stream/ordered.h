/*
 * ordered.h
 *	  The changes of a stream with every_change, in the order in which they were committed.
 */
#ifndef DT_STREAM_ORDERED_H
#define DT_STREAM_ORDERED_H

#include "stream/range.h"

/*
 * An update that moved its row comes as one change, unless a trigger changed the source
 * between its delete and its insert.  Those two then keep their places.  They have this "xid",
 * which no transaction has, and the same "lsn".
 */
#define SPLIT_UPDATE_XID ((uint64) BootstrapTransactionId)

/*
 * Call "visit" for each change of the source that the range has, in the saved changes of roots or
 * in the log.  These come after the saved finished rows.  A change has the stream's columns and
 * its commit time.  A view's expressions run as the stream's owner, and "visit" as the caller, in a
 * memory context that may be reset after each change.
 */
extern void ordered_read(const StreamSource *source, const StreamRange *range, ChangeVisitor visit, void *arg);

#endif
