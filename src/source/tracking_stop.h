/*
 * tracking_stop.h
 *	  Trim a source's log, and stop tracking a source that has no consumer.
 */
#ifndef DT_SOURCE_TRACKING_STOP_H
#define DT_SOURCE_TRACKING_STOP_H

typedef enum TrimOutcome
{
	TIDY_BUSY, /* a lock was taken */
	TIDY_MORE, /* it stopped at the limit */
	TIDY_DONE
} TrimOutcome;

/*
 * Trim up to "limit" batches of a relation's log, and stop tracking it if it
 * has no consumer.  Never waits.
 */
extern TrimOutcome tracking_trim(Oid relid, int limit);

/* Give every source its replica identity back, as the extension is dropped. */
extern void tracking_stop_all(Oid sources_relid);

#endif
