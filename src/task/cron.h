/*
 * cron.h
 *	  Parse cron expressions with a time zone, and find their next times.
 */
#ifndef DT_TASK_CRON_H
#define DT_TASK_CRON_H

#include "datatype/timestamp.h"
#include "pgtime.h"

typedef enum CronField
{
	CRON_MINUTE,
	CRON_HOUR,
	CRON_DAY,
	CRON_MONTH,
	CRON_WEEKDAY,
	CRON_FIELDS
} CronField;

typedef struct Cron
{
	uint64 values[CRON_FIELDS]; /* for each field, bit n is set if the value n matches; Sunday is 0 */
	bool last_day;				/* "L": the last day of the month matches */
	uint8 last_weekdays;		/* as for "5L": bit n is set if the month's last weekday n matches */
	bool either_day;			/* neither day field is "*", and it is enough that one matches */
	bool fixed_time;			/* neither minute nor hour begins with "*" */
	pg_tz *zone;
} Cron;

/* Parse five fields and the name of a time zone.  An error names the part at fault. */
extern Cron cron_parse(const char *text);

/* The first matching time after the given one; DT_NOEND if there is none. */
extern TimestampTz cron_next(const Cron *cron, TimestampTz after);

#endif
