/*
 * inserts.h
 *	  Find out whether the log has a row for an append-only stream.
 */
#ifndef DT_STREAM_INSERTS_H
#define DT_STREAM_INSERTS_H

#include "stream/progress.h"

typedef enum RowSearch
{
	ROW_NONE,
	ROW_POSSIBLE,  /* something was found that may show as a row */
	ROW_UNFINISHED /* the search stopped at its limit; the next goes on from there */
} RowSearch;

/*
 * Look for an insert behind "offsets", which are all the stream's LogOffsets, in up to "limit"
 * batches that this process has not searched before.  A row that only moved between the
 * stream's partitions does not count.
 */
extern RowSearch inserts_search(const StreamProgress *progress, List *offsets, int limit);

#endif
