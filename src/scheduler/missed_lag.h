/*
 * missed_lag.h
 *	  Notice when a dynamic table falls behind its target lag, and say why.
 */
#ifndef DT_SCHEDULER_MISSED_LAG_H
#define DT_SCHEDULER_MISSED_LAG_H

#include "scheduler/schedule.h"

/* After a round of dispatching.  Returns when a lag could next be missed. */
extern TimestampTz missed_lag_watch(Schedule *schedule);

/* Delete a table's records that are past retention, or all if it is gone. */
extern void missed_lag_trim(Oid relid);

#endif
