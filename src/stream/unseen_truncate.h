/*
 * unseen_truncate.h
 *	  Keep streams right through a TRUNCATE that no hook announces, as a subscription's.
 */
#ifndef DT_STREAM_UNSEEN_TRUNCATE_H
#define DT_STREAM_UNSEEN_TRUNCATE_H

#include "stream/range.h"

/* Call once, as the library is loaded. */
extern void unseen_truncate_register_callback(void);

/* Call when a table is about to be truncated by other means than a statement that we follow. */
extern void unseen_truncate_suspect(void);

/* Call when a table gets a new file by a TRUNCATE that we follow, or is altered. */
extern void unseen_truncate_rule_out(Oid relid);

/*
 * The stretches of a span whose changes a reader must pass over, because a later such TRUNCATE
 * undid them and its rows could not be copied.  Test each change with the second function.
 */
extern List *unseen_truncate_find_undone(const StreamRange *range, const RangeSpan *span);
extern bool unseen_truncate_has_undone(List *undone, const LogChange *change);

#endif
