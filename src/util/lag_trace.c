/*
 * lag_trace.c
 *	  The greatest lag of a table in each 15 seconds of the last half hour.
 *
 * The history of refreshes cannot tell this, since a table whose sources do not change stays
 * fresh without any refresh.  Every table has a trace in shared memory, so each lag is kept in
 * only two bytes, as a logarithm.
 */
#include "postgres.h"

#include <math.h>

#include "util/lag_trace.h"

#define CODES_PER_DOUBLING 1000

/* The result is never 0, which stands for a step with no lag noted. */
static uint16
encode_lag(int64 lag)
{
	return (uint16) (1 + rint(CODES_PER_DOUBLING * log2((double) Max(lag, 1))));
}

static bool
has_step(const LagTrace *trace, int64 step)
{
	return step >= 0 && step <= trace->last_step && step > trace->last_step - LAG_TRACE_STEPS;
}

void
lag_trace_note(LagTrace *trace, TimestampTz data_timestamp, TimestampTz from, TimestampTz to)
{
	int64 last = to / LAG_TRACE_STEP;
	int64 oldest = Max(last - LAG_TRACE_STEPS + 1, 0);

	/* Clear the places that the new steps take over. */
	for (int64 step = Max(trace->last_step + 1, oldest); step <= last; step++)
		trace->peaks[step % LAG_TRACE_STEPS] = 0;

	/* If the clock was set back, this forgets what now lies in the future. */
	trace->last_step = last;

	for (int64 step = Max(from / LAG_TRACE_STEP, oldest); step <= last; step++)
	{
		uint16 *peak = &trace->peaks[step % LAG_TRACE_STEPS];
		uint16 code = encode_lag(Min(to, (step + 1) * LAG_TRACE_STEP) - data_timestamp);

		*peak = Max(*peak, code);
	}
}

int64
lag_trace_peak(const LagTrace *trace, int64 step)
{
	int code = has_step(trace, step) ? trace->peaks[step % LAG_TRACE_STEPS] : 0;

	return code == 0 ? -1 : (int64) exp2((double) (code - 1) / CODES_PER_DOUBLING);
}
