/*
 * lag_trace.h
 *	  The greatest lag of a table in each of the last intervals of time.
 */
#ifndef DT_UTIL_LAG_TRACE_H
#define DT_UTIL_LAG_TRACE_H

#include "datatype/timestamp.h"

#define LAG_TRACE_STEP (15 * USECS_PER_SEC)
#define LAG_TRACE_STEPS 120

/* All zero when it is empty.  A step's number is its start over LAG_TRACE_STEP. */
typedef struct LagTrace
{
	int64 last_step;
	uint16 peaks[LAG_TRACE_STEPS];
} LagTrace;

/* The table stood at "data_timestamp" all the time between "from" and "to". */
extern void lag_trace_note(LagTrace *trace, TimestampTz data_timestamp, TimestampTz from, TimestampTz to);

/* In microseconds, to three digits; -1 if nothing was noted for the step. */
extern int64 lag_trace_peak(const LagTrace *trace, int64 step);

#endif
