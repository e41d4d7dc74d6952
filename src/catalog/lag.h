/*
 * lag.h
 *	  Parse target lags and other durations.
 */
#ifndef DT_CATALOG_LAG_H
#define DT_CATALOG_LAG_H

#include "datatype/timestamp.h"

/* Stands for an unlimited lag: that of a table which the scheduler need not keep fresh. */
#define NO_LAG PG_INT64_MAX

typedef enum LagKind
{
	LAG_INTERVAL,	/* the table has a schedule of its own */
	LAG_DOWNSTREAM, /* it is refreshed when a table that reads it is */
	LAG_MANUAL		/* it is refreshed on request; but see GraphNode.manual_root */
} LagKind;

typedef struct TargetLag
{
	LagKind kind;
	int64 microseconds; /* NO_LAG unless the kind is LAG_INTERVAL */
	const char *text;	/* as the user wrote it, or the keyword in capitals */
} TargetLag;

/* Parse the option target_lag.  Raises an error if it is neither a keyword nor an interval within range. */
extern TargetLag lag_parse(const char *text);

/*
 * Parse an interval into microseconds, counting 30 days to a month and 365.25 to a year.
 * Returns false if the text is not a finite interval, so that the caller can say what the text
 * was meant for.
 */
extern bool duration_decode(const char *text, double *microseconds);

/* A duration as an SQL interval of days and time. */
extern Datum duration_datum(int64 microseconds);

#endif
