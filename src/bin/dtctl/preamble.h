/*
 * preamble.h
 *	  Read what comes before the rows, and learn from it how they are written.
 */
#ifndef DT_BIN_DTCTL_PREAMBLE_H
#define DT_BIN_DTCTL_PREAMBLE_H

#include "bin/dtctl/input.h"

/* The options of append_bytes(), in the order of the parameters of APPEND_SQL in sender.c. */
typedef enum FormatOption
{
	OPTION_FORMAT,
	OPTION_DELIMITER,
	OPTION_HEADER,
	OPTION_NULL,
	OPTION_DATE_ORDER,
	OPTION_DECIMAL,
	OPTION_ENCODING,
	OPTION_UNKNOWN_FIELDS,
	FORMAT_OPTIONS
} FormatOption;

/* How the input is written. */
typedef struct InputDialect
{
	const char *options[FORMAT_OPTIONS]; /* NULL where neither the user nor the input tells */
	int skip_lines;

	char delimiter;		   /* 0 for JSON Lines */
	StringInfoData header; /* the input's own header of CSV, with a line end; or empty */
} InputDialect;

/* Consume everything before the first row, and fill in the options that the user left open. */
extern void preamble_read(IngestInput *input, InputDialect *dialect);

#endif
