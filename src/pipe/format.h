/*
 * format.h
 *	  The options that say how a batch is written.
 */
#ifndef DT_PIPE_FORMAT_H
#define DT_PIPE_FORMAT_H

#include "utils/jsonb.h"

typedef enum Syntax
{
	SYNTAX_JSON, /* an array, or else lines */
	SYNTAX_JSON_LINES,
	SYNTAX_CSV
} Syntax;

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

typedef struct Format
{
	Syntax syntax;
	char delimiter;		/* 0 unless it is CSV */
	const char *header; /* NULL if the first record is it */
	const char *null_marker;
	DateOrdering date_order;
	DecimalMark decimal;
	int encoding;
	bool encoding_is_given;
	bool rejects_unknown_fields;
} Format;

/* The options may be NULL. */
extern Format *format_parse(Jsonb *options);

/* The options as JSON, with all that it takes to read one record again. */
extern char *format_to_json(const Format *format);

#endif
