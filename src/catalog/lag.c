/*
 * lag.c
 *	  Parse target lags and other durations.
 */
#include "postgres.h"

#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "catalog/lag.h"

/* In microseconds. */
#define MIN_LAG (10 * INT64CONST(1000))
#define MAX_LAG (36525 * USECS_PER_DAY)

static void
refuse_lag(const char *text, const char *cause)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("invalid target lag \"%s\"", text),
			 errdetail_internal("%s", cause),
			 errhint("Use an interval such as '1 minute', or 'downstream' or 'manual'.")));
}

/* Accepts the same two syntaxes as interval_in(), which cannot be used because it raises its own error. */
bool
duration_decode(const char *text, double *microseconds)
{
	char buffer[256];
	char *fields[MAXDATEFIELDS];
	int types[MAXDATEFIELDS];
	int nfields;
	int kind;
	struct pg_itm_in parts = {0};
	int error = ParseDateTime(text, buffer, sizeof(buffer), fields, types, MAXDATEFIELDS, &nfields);

	if (error == 0)
		error = DecodeInterval(fields, types, nfields, INTERVAL_FULL_RANGE, &kind, &parts);
	if (error == DTERR_BAD_FORMAT)
		error = DecodeISO8601Interval(pstrdup(text), &kind, &parts);
	if (error != 0 || kind != DTK_DELTA)
		return false;

	*microseconds = (double) parts.tm_usec +
					USECS_PER_DAY * (parts.tm_year * DAYS_PER_YEAR + (double) parts.tm_mon * DAYS_PER_MONTH + parts.tm_mday);
	return true;
}

TargetLag
lag_parse(const char *text)
{
	double microseconds = 0;

	if (pg_strcasecmp(text, "downstream") == 0)
		return (TargetLag){LAG_DOWNSTREAM, NO_LAG, "DOWNSTREAM"};
	if (pg_strcasecmp(text, "manual") == 0)
		return (TargetLag){LAG_MANUAL, NO_LAG, "MANUAL"};

	if (!duration_decode(text, &microseconds))
		refuse_lag(text, "It is not an interval.");
	if (microseconds < MIN_LAG)
		refuse_lag(text, "The shortest lag is 10 ms.");
	if (microseconds > MAX_LAG)
		refuse_lag(text, "The longest lag is 100 years.");
	return (TargetLag){LAG_INTERVAL, (int64) microseconds, pstrdup(text)};
}

Datum
duration_datum(int64 microseconds)
{
	Interval *interval = palloc0(sizeof(Interval));

	interval->day = (int32) (microseconds / USECS_PER_DAY);
	interval->time = microseconds % USECS_PER_DAY;
	return IntervalPGetDatum(interval);
}
