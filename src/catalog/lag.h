/*
 * lag.h
 *	  Target lags.
 */
#ifndef DT_CATALOG_LAG_H
#define DT_CATALOG_LAG_H

#include "datatype/timestamp.h"

/* The lag of a table that nothing asks to be fresh. */
#define NO_LAG PG_INT64_MAX

typedef enum LagKind
{
	LAG_INTERVAL,
	LAG_DOWNSTREAM,
	LAG_MANUAL
} LagKind;

typedef struct TargetLag
{
	LagKind kind;
	int64 microseconds; /* NO_LAG unless it is an interval */
	const char *text;	/* as the user wrote it, or the keyword in capitals */
} TargetLag;

extern TargetLag lag_parse(const char *text);

/* False if the text is not an interval. */
extern bool duration_decode(const char *text, double *microseconds);
extern Datum duration_datum(int64 microseconds);

#endif
