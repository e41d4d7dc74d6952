/*
 * preamble.h
 *	  Read what comes before the rows, and learn from it how they are written.
 */
#ifndef DT_BIN_DTCTL_PREAMBLE_H
#define DT_BIN_DTCTL_PREAMBLE_H

#include "bin/dtctl/input.h"

/* The options of append_bytes(). */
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

typedef struct Dialect
{
	const char *options[FORMAT_OPTIONS]; /* NULL if not known */
	int skip_lines;

	char delimiter;		   /* 0 for JSON Lines */
	StringInfoData header; /* the file's own, as it is written, with a line end */
} Dialect;

/* Consumes all up to the first row, and fills in what the user left open. */
extern void preamble_read(Input *input, Dialect *dialect);

#endif
