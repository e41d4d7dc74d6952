/*
 * lenient_input.c
 *	  Rewrite numbers and dates as people write them into what PostgreSQL reads, without guessing.
 *
 * PostgreSQL would read 01/02/2024 by the session's DateStyle, which says nothing about the file,
 * and would read the money value 1,50 as 150.  A value that has two readings is rejected unless an
 * option decides between them.
 */
#include "postgres.h"

#include "pipe/json.h"
#include "pipe/lenient_input.h"

#define DIGITS "0123456789"

#define DECIMAL_HINT \
	"Name the decimal mark with the option \"decimal\", as in dtctl ingest --decimal=comma or --decimal=point."
#define DATE_HINT \
	"Name the order with the option \"date_order\", as in dtctl ingest --date-order=dmy or --date-order=mdy."

/* The length of the thousands separator at the start of "text", or 0 if there is none. */
static size_t
group_mark_length(const char *text, char decimal_mark)
{
	static const char *const marks[] = {",", ".", " ", "'", "\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x99"};

	for (size_t i = 0; i < lengthof(marks); i++)
		if (text[0] != decimal_mark && strncmp(text, marks[i], strlen(marks[i])) == 0)
			return strlen(marks[i]);
	return 0;
}

/*
 * The number with a decimal point and no thousands separators.  NULL unless it is a number with
 * this decimal mark.
 */
static char *
plain_number(const char *text, char decimal_mark)
{
	char *plain = palloc(strlen(text) + 1);
	size_t sign = strspn(text, " +-");
	size_t leading = strspn(text + sign, DIGITS);
	size_t length = sign + leading;
	bool may_group = leading >= 1 && leading <= 3 && text[sign] != '0';
	size_t mark;

	memcpy(plain, text, length);
	text += length;
	while (may_group && (mark = group_mark_length(text, decimal_mark)) > 0 && strspn(text + mark, DIGITS) == 3)
	{
		memcpy(plain + length, text + mark, 3);
		length += 3;
		text += mark + 3;
	}
	memcpy(plain + length, text, strlen(text) + 1);
	if (*text == decimal_mark)
	{
		plain[length] = '.';
		text++;
	}
	return text[strspn(text, DIGITS "eE+- ")] == '\0' ? plain : NULL;
}

/*
 * Normalize a number when the option "decimal" is given.  Text that is no number is left to the
 * input function.
 */
static const char *
with_known_mark(const char *text, DecimalMark decimal)
{
	const char *plain = plain_number(text, decimal == DECIMAL_COMMA ? ',' : '.');

	if (plain == NULL && strpbrk(text, decimal == DECIMAL_COMMA ? ".," : ",") != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				 errmsg("\"%s\" is not a number with a decimal %s", text, decimal == DECIMAL_COMMA ? "comma" : "point")));
	return plain != NULL ? plain : text;
}

/*
 * Normalize a number when the option "decimal" is not given.  A comma is accepted only where it
 * cannot be a decimal comma, as in 1,234.5.  Notes or refutes the ambiguity of the decimal mark.
 */
static const char *
with_unknown_mark(Converter *converter, const TargetColumn *column, const char *text)
{
	Ambiguity *ambiguity = &converter->decimal_ambiguity;
	Rejection cause = {ERRCODE_INVALID_TEXT_REPRESENTATION, .hint = DECIMAL_HINT};
	bool has_comma = strchr(text, ',') != NULL;
	const char *with_point;
	const char *with_comma;

	if (!has_comma && (ambiguity->is_refuted || !converter->batch->stop_if_ambiguous || strchr(text, '.') == NULL))
		return text;
	with_point = plain_number(text, '.');
	with_comma = plain_number(text, ',');
	if (with_point != NULL && with_comma == NULL)
	{
		ambiguity->is_refuted = true;
		return with_point;
	}
	if (has_comma)
	{
		cause.message = psprintf("the comma in \"%s\" could be a decimal comma or separate thousands", text);
		if (column->kind == COLUMN_FRACTION && with_comma != NULL)
			ambiguity_note(converter, ambiguity, &cause);
		rejection_raise(&cause);
	}

	/* Spreadsheets save with semicolons where a comma is the decimal mark. */
	if (with_comma != NULL && converter->batch->record->format->delimiter == ';')
	{
		cause.message = psprintf("the point in \"%s\" could be a decimal point or separate thousands", text);
		ambiguity_note(converter, ambiguity, &cause);
	}
	return text;
}

/*
 * Remove ".0" or ".00", as data frames write integers so in a column with nulls. 1.000 stays: it
 * may be a thousand.
 */
static const char *
without_zero_fraction(const char *text)
{
	const char *point = strchr(text, '.');

	return point != NULL && (strcmp(point, ".0") == 0 || strcmp(point, ".00") == 0) ? pnstrdup(text, point - text) : text;
}

static const char *
normalize_number(Converter *converter, const TargetColumn *column, const char *text)
{
	DecimalMark decimal = converter->batch->record->format->decimal;

	text = decimal == DECIMAL_UNKNOWN ? with_unknown_mark(converter, column, text) : with_known_mark(text, decimal);
	return column->kind == COLUMN_INTEGER ? without_zero_fraction(text) : text;
}

/* A date that is written as three numbers. */
typedef struct DateParts
{
	int numbers[3];
	bool ends_in_year; /* the third number has four digits */
	const char *rest;  /* the text after the numbers, such as a time */
} DateParts;

/*
 * Does the text begin with three numbers, of which the first is too short to be surely a year?  If
 * so, set *date.
 */
static bool
split_date(const char *text, DateParts *date)
{
	size_t digits = 0;

	text += strspn(text, " \t");
	for (int i = 0; i < 3; i++)
	{
		if (i > 0)
		{
			size_t separator = strspn(text, "/.- ");

			if (separator == 0)
				return false;
			text += separator;
		}
		digits = strspn(text, DIGITS);
		if (digits == 0 || (digits > 2 && (i < 2 || digits != 4)))
			return false;
		date->numbers[i] = (int) strtol(text, NULL, 10);
		text += digits;
	}
	date->ends_in_year = digits == 4;
	date->rest = text;
	return true;
}

/*
 * The order of the numbers, if only one order gives a date or all give the same date.  Otherwise
 * DATES_UNKNOWN.
 */
static DateOrdering
evident_order(const DateParts *date)
{
	if (date->numbers[0] > 12 && date->numbers[1] > 12)
		return DATES_DMY; /* no date in any order */
	if (!date->ends_in_year)
		return DATES_UNKNOWN;
	if (date->numbers[0] > 12 || date->numbers[0] == date->numbers[1])
		return DATES_DMY;
	return date->numbers[1] > 12 ? DATES_MDY : DATES_UNKNOWN;
}

/* Rewrite a date of three numbers in ISO order.  Other text is left to the input function. */
static const char *
normalize_date(Converter *converter, const TargetColumn *column, const char *text)
{
	Ambiguity *ambiguity = &converter->date_ambiguities[column->attribute->attnum - 1];
	DateOrdering order = converter->batch->record->format->date_order;
	DateParts date;
	int year;
	int month;
	int day;

	if (!split_date(text, &date))
	{
		ambiguity->is_refuted = ambiguity->is_refuted || strspn(text, DIGITS) == 4;
		return text;
	}
	if (order == DATES_UNKNOWN && (order = evident_order(&date)) == DATES_UNKNOWN)
		ambiguity_raise(converter, ambiguity,
						&(Rejection){ERRCODE_INVALID_DATETIME_FORMAT,
									 psprintf("the order of day and month in \"%s\" is ambiguous", text), .hint = DATE_HINT});

	Assert(order != DATES_UNKNOWN);
	year = date.numbers[order == DATES_YMD ? 0 : 2];
	month = date.numbers[order == DATES_MDY ? 0 : 1];
	day = date.numbers[order == DATES_DMY ? 0 : 1 + (order == DATES_YMD)];
	if (month < 1 || month > 12 || day < 1 || day > 31)
		ereport(ERROR,
				(errcode(ERRCODE_DATETIME_FIELD_OVERFLOW), errmsg("date/time field value out of range: \"%s\"", text)));

	/* Complete a year of two digits as PostgreSQL does. */
	if (!date.ends_in_year)
		year += year < 70 ? 2000 : 1900;
	return psprintf("%04d-%02d-%02d%s", year, month, day, date.rest);
}

const char *
lenient_input_normalize(Converter *converter, const TargetColumn *column, const char *text)
{
	if (column->kind == COLUMN_INTEGER || column->kind == COLUMN_FRACTION)
		return normalize_number(converter, column, text);
	if (column->kind == COLUMN_DATE)
		return normalize_date(converter, column, text);
	if (column->kind == COLUMN_JSON)
		json_check_nesting(text, strlen(text));
	return text;
}
