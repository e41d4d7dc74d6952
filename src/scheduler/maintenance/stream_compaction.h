/*
 * stream_compaction.h
 *	  Find the streams that hold much of the change log, and have a worker compact them.
 */
#ifndef DT_SCHEDULER_MAINTENANCE_STREAM_COMPACTION_H
#define DT_SCHEDULER_MAINTENANCE_STREAM_COMPACTION_H

#include "scheduler/pool/job.h"

/*
 * Measure streams for a few milliseconds, and start a job for one that is due.  Call this
 * within a round (pool_manager.c), outside a transaction.  Returns when to call again.
 */
extern TimestampTz stream_compaction_work(void);

/* Note the end of a JOB_COMPACTION, or that its worker has been told to exit. */
extern void stream_compaction_end_job(void);

#endif
