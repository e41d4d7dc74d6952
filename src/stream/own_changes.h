/*
 * own_changes.h
 *	  Find the changes that this transaction has made to a stream's tables.
 */
#ifndef DT_STREAM_OWN_CHANGES_H
#define DT_STREAM_OWN_CHANGES_H

#include "stream/progress.h"
#include "stream/source.h"

/* May this transaction have written rows that the stream's offsets do not cover? */
extern bool own_changes_exist(const StreamProgress *progress);

/*
 * Has this transaction truncated, attached or detached a partition since the stream's offsets,
 * or both written and rewritten the tables?  Its changes can then not be told from the tables.
 * "command" is its first that the offsets do not cover.
 */
extern bool own_changes_are_hidden(const StreamProgress *progress, CommandId command);

/*
 * The weighted rows that the stream would show for this transaction's writes from "command" on,
 * computed as the stream's owner.  The source must not be a join.  This scans the tables, as far
 * as they were written.
 */
extern RowSet *own_changes_compute(const StreamSource *source, Snapshot snapshot, CommandId command);

#endif
