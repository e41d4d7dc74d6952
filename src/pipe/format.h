/*
 * format.h
 *	  Parse and print the options that say how a batch is written.
 */
#ifndef DT_PIPE_FORMAT_H
#define DT_PIPE_FORMAT_H

#include "utils/jsonb.h"

typedef enum BatchSyntax
{
	SYNTAX_JSON, /* one array of objects, or else JSON Lines */
	SYNTAX_JSON_LINES,
	SYNTAX_CSV
} BatchSyntax;

typedef enum DateOrdering
{
	DATES_UNKNOWN,
	DATES_DMY,
	DATES_MDY,
	DATES_YMD
} DateOrdering;

typedef enum DecimalMark
{
	DECIMAL_UNKNOWN,
	DECIMAL_POINT,
	DECIMAL_COMMA
} DecimalMark;

/* The argument "options" of append_rows(), parsed. */
typedef struct BatchFormat
{
	BatchSyntax syntax;
	char delimiter;			 /* 0 unless the syntax is CSV */
	const char *header;		 /* the names of CSV; if not given, NULL until the first record is read */
	const char *null_marker; /* the text that means null in CSV, or NULL */
	DateOrdering date_order;
	DecimalMark decimal;
	int encoding; /* of bytes; UTF-8 unless it is given */
	bool encoding_is_given;
	bool rejects_unknown_fields;
} BatchFormat;

/* Raises an error if an option is invalid.  NULL gives the defaults. */
extern BatchFormat *format_parse(Jsonb *options);

/* The options as JSON, with all that it takes to read one record again, such as the header. */
extern char *format_to_json(const BatchFormat *format);

#endif
