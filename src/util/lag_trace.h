/*
 * lag_trace.h
 *	  The greatest lag of a table in each 15 seconds of the last half hour.
 */
#ifndef DT_UTIL_LAG_TRACE_H
#define DT_UTIL_LAG_TRACE_H

#include "datatype/timestamp.h"

/* Time is divided into "steps".  A timestamp divided by LAG_TRACE_STEP is the number of its step. */
#define LAG_TRACE_STEP (15 * USECS_PER_SEC)
#define LAG_TRACE_STEPS 120

/* A ring buffer of the latest steps.  All zero when it is empty. */
typedef struct LagTrace
{
	int64 last_step;
	uint16 peaks[LAG_TRACE_STEPS]; /* encoded, at the step's number modulo LAG_TRACE_STEPS */
} LagTrace;

/* Note that the table had this data timestamp all the time between "from" and "to". */
extern void lag_trace_note(LagTrace *trace, TimestampTz data_timestamp, TimestampTz from, TimestampTz to);

/*
 * The greatest lag in a step, in microseconds and to about three digits; -1 if the trace has
 * none for it.
 */
extern int64 lag_trace_peak(const LagTrace *trace, int64 step);

#endif
