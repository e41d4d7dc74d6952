/*
 * datetime.c
 *	  Units of time, and the formats of dates.
 */
#include "postgres.h"

#include "snowflake/query/query.h"

typedef struct TimeUnit
{
	const char *names;	  /* the first is the one that is passed on */
	const char *interval; /* of one unit; NULL if it cannot be added */
	bool is_whole_days;
	const char *part; /* a template for DATE_PART, or NULL if extract() with the first name will do */
} TimeUnit;

static const TimeUnit units[] = {
	{"year|y|yy|yyy|yyyy|yr|years|yrs", "1 year", true},
	{"quarter|q|qtr|qtrs|quarters", "3 months", true},
	{"month|mm|mon|mons|months", "1 month", true},
	{"week|w|wk|weeks|weekofyear|woy|wy|weekiso|week_iso|weekofyeariso|weekofyear_iso", "7 days", true},
	{"day|d|dd|days|dayofmonth", "1 day", true},
	{"hour|h|hh|hr|hours|hrs", "1 hour"},
	{"minute|m|mi|min|minutes|mins", "1 minute"},
	{"second|s|sec|seconds|secs", "1 second", false, "floor(extract(second FROM $2))"},
	{"millisecond|ms|msec|milliseconds", "1 millisecond"},
	{"microsecond|us|usec|microseconds", "1 microsecond"},
	{"nanosecond|ns|nsec|nanosec|nsecond|nanoseconds|nanosecs|nseconds", "1 microsecond", false,
	 "(extract(microsecond FROM $2) % 1000000 * 1000)"},
	{"dow|dayofweek|weekday|dw"},
	{"isodow|dayofweekiso|weekday_iso|dow_iso|dw_iso"},
	{"doy|dayofyear|yearday|dy"},
	{"isoyear|yearofweek|yearofweekiso"},
	{"epoch_second|epoch_seconds", NULL, false, "floor(extract(epoch FROM $2))"},
	{"epoch_millisecond|epoch_milliseconds", NULL, false, "floor(extract(epoch FROM $2) * 1000)"},
	{"epoch_microsecond|epoch_microseconds", NULL, false, "floor(extract(epoch FROM $2) * 1000000)"},
	{"epoch_nanosecond|epoch_nanoseconds", NULL, false, "floor(extract(epoch FROM $2) * 1000000000)"},
};

/*
 * Elements of Snowflake's formats, and PostgreSQL's for them or NULL for the same.  Longer
 * elements come first.
 */
static const char *const format_elements[][2] = {
	{"MMMM", "FMMonth"}, {"MONTH", NULL}, {"MON", "Mon"}, {"DY", "Dy"}, {"HH24", NULL}, {"HH12", NULL}, {"HH", "HH24"}, {"FF0", ""}, {"FF1", NULL}, {"FF2", NULL}, {"FF3", NULL}, {"FF4", NULL}, {"FF5", NULL}, {"FF6", NULL}, {"FF7", "US\"0\""}, {"FF8", "US\"00\""}, {"FF9", "US\"000\""}, {"FF", "US"}, {"TZH", NULL}, {"TZM", NULL}, {"TZ", NULL}, {"THH24", "\"T\"HH24"}, {"THH12", "\"T\"HH12"}, {"THH", "\"T\"HH24"}, {"TH", NULL}, {"TM", NULL}, {"T", "\"T\""}};

static bool
is_literal(const SqlFragment *argument)
{
	return span_length(argument->span) == 1 && (argument->span.first->kind == TOKEN_STRING || argument->span.first->kind == TOKEN_WORD);
}

static const TimeUnit *
find_unit(const SqlFragment *argument)
{
	Token word = {.kind = TOKEN_WORD};
	char *name;

	if (!is_literal(argument))
		return NULL;
	word.value = name = pstrdup(argument->span.first->value);
	for (; *name != '\0'; name++)
		*name = *name == ' ' ? '?' : (char) pg_ascii_tolower((unsigned char) *name);
	for (size_t i = 0; i < lengthof(units); i++)
		if (token_is(&word, units[i].names))
			return &units[i];
	return NULL;
}

static char *
unit_name(const TimeUnit *unit)
{
	return pnstrdup(unit->names, strcspn(unit->names, "|"));
}

/* A unit that Snowflake does not know is passed on, as it may be one of PostgreSQL's, such as "decade". */
const char *
datetime_unit(const SqlFragment *argument)
{
	const TimeUnit *unit = find_unit(argument);

	if (unit == NULL && !is_literal(argument))
		return argument->sql;
	return sql_at(argument->span.first, sql_literal(unit != NULL ? unit_name(unit) : argument->span.first->value));
}

/* DATEADD, DATEDIFF and their synonyms.  A date stays a date if the unit is whole days. */
const char *
build_dateadd(ScriptCall *call)
{
	const TimeUnit *unit = find_unit(&call->arguments[0]);
	bool is_difference = strstr(call->name, "diff") != NULL;

	if (unit == NULL || unit->interval == NULL)
		sf_error(call->arguments[0].span.first, ERRCODE_INVALID_PARAMETER_VALUE,
				 psprintf("\"%s\" is not a unit of time for %s", call->arguments[0].span.first->value, call->token->source), NULL);
	if (!is_difference && strcmp(unit_name(unit), "nanosecond") == 0)
		return call_expand(call, "($3 + $2 / 1000.0 * interval '1 microsecond')");
	if (is_difference)
		return call_expand(call, SF "datediff($1, $2, $3)");
	return call_expand(call, psprintf(unit->is_whole_days ? SF "dateadd($3, $2 * interval '%s')" : "($3 + $2 * interval '%s')",
									  unit->interval));
}

const char *
build_date_part(ScriptCall *call)
{
	const TimeUnit *unit = find_unit(&call->arguments[0]);

	if (unit != NULL)
		return call_expand(call, unit->part != NULL ? unit->part : psprintf("extract(%s FROM $2)", unit_name(unit)));
	return call_expand(call, is_literal(&call->arguments[0]) ? "extract($1 FROM $2)" : "date_part($1, $2)");
}

/* Translate the first element of a format, and return its length. */
static size_t
translate_element(StringInfo out, const char *format)
{
	const char *quote = *format == '"' ? strchr(format + 1, '"') : NULL;
	size_t length = quote != NULL ? (size_t) (quote + 1 - format) : 1;

	for (size_t i = 0; quote == NULL && i < lengthof(format_elements); i++)
	{
		if (pg_strncasecmp(format, format_elements[i][0], strlen(format_elements[i][0])) != 0)
			continue;
		length = strlen(format_elements[i][0]);
		if (format_elements[i][1] == NULL)
			break;
		appendStringInfoString(out, format_elements[i][1]);
		return length;
	}
	appendBinaryStringInfo(out, format, (int) length);
	return length;
}

const char *
datetime_format(const SqlFragment *argument)
{
	const char *format = argument->span.first->value;
	StringInfoData out;

	if (argument->kind != VALUE_STRING || !is_literal(argument))
		return argument->sql;
	initStringInfo(&out);
	while (*format != '\0')
		format += translate_element(&out, format);
	return sql_at(argument->span.first, sql_literal(out.data));
}
