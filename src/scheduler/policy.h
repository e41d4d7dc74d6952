/*
 * policy.h
 *	  When to refresh: pure functions of times, lags and durations.
 *
 * Lags and durations are in microseconds.
 */
#ifndef DT_SCHEDULER_POLICY_H
#define DT_SCHEDULER_POLICY_H

#include "datatype/timestamp.h"

/* When to start a refresh of a table that was last right at "fresh_at". */
extern TimestampTz policy_due(TimestampTz fresh_at, int64 lag, int64 duration);

/* The duration to expect, after one more has been measured. */
extern int64 policy_expected_duration(int64 expected, int64 measured);

/* When to try again after the last of some failures in a row. */
extern TimestampTz policy_retry(TimestampTz failed_at, int64 lag, int failures);

/* When to try again after finding a lock taken. */
extern TimestampTz policy_postpone(TimestampTz now, int64 lag);

#endif
