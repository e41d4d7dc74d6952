/*
 * cron.c
 *	  Parse cron expressions with a time zone, and find their next times.
 *
 * Nothing here reads a clock.
 *
 * Where clocks change, as for daylight saving, an expression with a fixed time (Cron.fixed_time)
 * matches once: at the moment of the change if its time is skipped, and at the first occurrence if
 * its time is repeated.  Other expressions match whenever the local clock shows a matching time.
 */
#include "postgres.h"

#include <ctype.h>

#include "nodes/pg_list.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "task/cron.h"

#define SEPARATORS " \t\r\n"
#define NEVER PG_INT64_MAX

/* How far ahead to search, in seconds.  Leap days can be eight years apart. */
#define HORIZON (INT64CONST(9) * 366 * SECS_PER_DAY)

/*
 * How far back to look for a change of the clocks, in seconds.  No zone has moved its clocks by
 * more than a day at once.
 */
#define LOOK_BACK (2 * SECS_PER_DAY)

static const char *const month_names[] = {"january", "february", "march", "april", "may", "june", "july",
										  "august", "september", "october", "november", "december", NULL};
static const char *const weekday_names[] = {"sunday", "monday", "tuesday", "wednesday", "thursday", "friday",
											"saturday", NULL};

static const struct
{
	const char *name;
	int least;
	int most;
	const char *const *words; /* names for the values, from the least on; or NULL */
} fields[CRON_FIELDS] = {
	[CRON_MINUTE] = {"minute", 0, 59},
	[CRON_HOUR] = {"hour", 0, 23},
	[CRON_DAY] = {"day of month", 1, 31},
	[CRON_MONTH] = {"month", 1, 12, month_names},
	[CRON_WEEKDAY] = {"day of week", 0, 7, weekday_names},
};

typedef struct CronFieldParser
{
	CronField field;
	const char *text; /* the whole field */
	const char *next; /* its first character that is not yet read */
} CronFieldParser;

static void
refuse_field(const CronFieldParser *parser, const char *cause)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("invalid %s \"%s\" in cron expression", fields[parser->field].name, parser->text),
			 errdetail_internal("%s", cause)));
}

/* Consume the next character if it is "wanted", which is in upper case.  Returns whether it was. */
static bool
take(CronFieldParser *parser, unsigned char wanted)
{
	bool found = pg_ascii_toupper(*parser->next) == wanted;

	parser->next += found;
	return found;
}

/* Likewise for the first "length" characters of a word, in any case. */
static bool
take_word(CronFieldParser *parser, const char *word, size_t length)
{
	bool found = pg_strncasecmp(parser->next, word, length) == 0;

	parser->next += found ? length : 0;
	return found;
}

/* Consume a number, which is capped at 1000.  Returns -1 if there is no digit. */
static int
take_number(CronFieldParser *parser)
{
	int number = -1;

	for (; isdigit((unsigned char) *parser->next); parser->next++)
		number = Min(Max(number, 0) * 10 + (*parser->next - '0'), 1000);
	return number;
}

/*
 * Consume a number, or a name or its first three letters.  Raises an error if it is not valid for
 * the field.
 */
static int
take_value(CronFieldParser *parser)
{
	const char *const *words = fields[parser->field].words;
	int least = fields[parser->field].least;
	int most = fields[parser->field].most;
	int value;

	for (int i = 0; words != NULL && words[i] != NULL; i++)
		if (take_word(parser, words[i], strlen(words[i])) || take_word(parser, words[i], 3))
			return least + i;
	value = take_number(parser);
	if (value < least || value > most)
		refuse_field(parser, psprintf("A value must be a number from %d to %d%s.", least, most,
									  words != NULL ? " or a name" : ""));
	Assert(value >= 0);
	return value;
}

/*
 * Parse one of a field's comma-separated items, such as "5", "1-5", "10/15", a "*" with a step, "L"
 * or "5L".
 */
static void
parse_item(Cron *cron, CronFieldParser *parser)
{
	CronField field = parser->field;
	int first = fields[field].least;
	int last = field == CRON_WEEKDAY ? 6 : fields[field].most;
	int step = 1;

	if (field == CRON_DAY && take(parser, 'L'))
	{
		cron->last_day = true;
		return;
	}
	if (!take(parser, '*'))
	{
		first = take_value(parser);
		if (field == CRON_WEEKDAY && take(parser, 'L'))
		{
			cron->last_weekdays |= 1 << first % 7;
			return;
		}
		if (take(parser, '-'))
			last = take_value(parser);
		else if (*parser->next != '/')
			last = first;
	}
	if (take(parser, '/'))
		step = take_number(parser);

	/* Sunday is both 0 and 7. */
	if (field == CRON_WEEKDAY && last == 0 && first > 0)
		last = 7;
	if (first > last)
		refuse_field(parser, "A range must not run backwards.");
	if (step < 1 || step > fields[field].most + 1)
		refuse_field(parser, psprintf("A step must be a number from 1 to %d.", fields[field].most + 1));
	for (int value = first; value <= last; value += step)
		cron->values[field] |= UINT64CONST(1) << (field == CRON_WEEKDAY ? value % 7 : value);
}

static void
parse_field(Cron *cron, CronField field, const char *text)
{
	CronFieldParser parser = {field, text, text};

	do
		parse_item(cron, &parser);
	while (take(&parser, ','));
	if (*parser.next != '\0')
		refuse_field(&parser, psprintf("\"%s\" is unexpected.", parser.next));
}

static pg_tz *
parse_zone(const char *name)
{
	/* Refuse names such as "UTC+2".  As POSIX reads that, it is two hours behind UTC, which no one means. */
	bool has_offset = strchr(name, '/') == NULL && strpbrk(name, "+-0123456789") != NULL &&
					  strpbrk(name + strlen(name) - 1, "0123456789") != NULL;
	pg_tz *zone = has_offset ? NULL : pg_tzset(name);

	if (zone == NULL || !pg_tz_acceptable(zone))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("unknown time zone \"%s\" in cron expression", name),
				 errhint("Use a name from pg_timezone_names, such as UTC or Europe/Berlin.")));
	return zone;
}

Cron
cron_parse(const char *text)
{
	const char *parts[CRON_FIELDS + 1] = {0};
	int count = 0;
	Cron cron = {0};

	for (const char *at = text + strspn(text, SEPARATORS); *at != '\0'; at += strspn(at, SEPARATORS), count++)
	{
		size_t length = strcspn(at, SEPARATORS);

		if (count <= CRON_FIELDS)
			parts[count] = pnstrdup(at, length);
		at += length;
	}
	if (count != CRON_FIELDS + 1)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("cron expression \"%s\" must have five fields and a time zone", text),
				 errhint("Write minute, hour, day of month, month, day of week and zone, as in 'USING CRON 0 9 * * MON-FRI UTC'.")));

	for (int field = 0; field < CRON_FIELDS; field++)
		parse_field(&cron, field, parts[field]);
	cron.either_day = strcmp(parts[CRON_DAY], "*") != 0 && strcmp(parts[CRON_WEEKDAY], "*") != 0;
	cron.fixed_time = parts[CRON_MINUTE][0] != '*' && parts[CRON_HOUR][0] != '*';
	cron.zone = parse_zone(parts[CRON_FIELDS]);
	return cron;
}

static bool
field_matches(const Cron *cron, CronField field, int value)
{
	Assert(value >= fields[field].least && value <= fields[field].most);
	return (cron->values[field] >> value & 1) != 0;
}

static bool
matches_date(const Cron *cron, int julian)
{
	int weekday = j2day(julian);
	int year;
	int month;
	int day;
	int days_left;
	bool by_day;
	bool by_weekday;

	j2date(julian, &year, &month, &day);
	days_left = day_tab[isleap(year)][month - 1] - day;
	by_day = field_matches(cron, CRON_DAY, day) || (cron->last_day && days_left == 0);
	by_weekday = field_matches(cron, CRON_WEEKDAY, weekday) || ((cron->last_weekdays >> weekday & 1) != 0 && days_left < 7);
	return field_matches(cron, CRON_MONTH, month) && (cron->either_day ? by_day || by_weekday : by_day && by_weekday);
}

/*
 * The first matching local time that is at least "from" and less than "until"; or NEVER.  Local
 * times are in seconds since 1970 on the local clock.
 */
static int64
first_match(const Cron *cron, int64 from, int64 until)
{
	int64 time = (from + SECS_PER_MINUTE - 1) / SECS_PER_MINUTE * SECS_PER_MINUTE;

	while (time < until)
	{
		if (!matches_date(cron, (int) (UNIX_EPOCH_JDATE + time / SECS_PER_DAY)))
			time += SECS_PER_DAY - time % SECS_PER_DAY;
		else if (!field_matches(cron, CRON_HOUR, (int) (time % SECS_PER_DAY / SECS_PER_HOUR)))
			time += SECS_PER_HOUR - time % SECS_PER_HOUR;
		else if (!field_matches(cron, CRON_MINUTE, (int) (time % SECS_PER_HOUR / SECS_PER_MINUTE)))
			time += SECS_PER_MINUTE;
		else
			return time;
	}
	return NEVER;
}

/*
 * Set *offset to a zone's offset from UTC at a time.  Returns when the offset next changes, or
 * "limit" if that is earlier.
 */
static pg_time_t
offset_until(const pg_tz *zone, pg_time_t time, pg_time_t limit, long *offset)
{
	pg_time_t boundary;
	long next_offset;
	int is_dst;
	int found = pg_next_dst_boundary(&time, offset, &is_dst, &boundary, &next_offset, &is_dst, zone);

	if (found < 0)
		elog(ERROR, "could not find the offset of time zone \"%s\"", pg_get_timezone_name((pg_tz *) zone));
	return found > 0 ? Min(boundary, limit) : limit;
}

TimestampTz
cron_next(const Cron *cron, TimestampTz after)
{
	pg_time_t earliest = timestamptz_to_time_t(after - (after % USECS_PER_SEC + USECS_PER_SEC) % USECS_PER_SEC) + 1;
	pg_time_t limit = earliest + HORIZON;
	pg_time_t start = earliest - LOOK_BACK;
	int64 first_unseen = 0; /* the local clock has not yet shown this time or any later one */

	/* Go through the periods in which the zone keeps one offset. */
	while (start < limit)
	{
		long offset;
		pg_time_t end = offset_until(cron->zone, start, limit, &offset);
		int64 from = Max(start, earliest) + offset;
		int64 match;

		/* Did the clock jump over a fixed time at the start of this period? */
		if (cron->fixed_time && start >= earliest && first_match(cron, first_unseen, start + offset) != NEVER)
			return time_t_to_timestamptz(start);
		match = first_match(cron, cron->fixed_time ? Max(from, first_unseen) : from, end + offset);
		if (match != NEVER)
			return time_t_to_timestamptz(match - offset);
		first_unseen = Max(first_unseen, end + offset);
		start = end;
	}
	return DT_NOEND;
}
