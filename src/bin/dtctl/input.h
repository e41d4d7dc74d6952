/*
 * input.h
 *	  Read a file or standard input through a buffer, and know how far we are.
 */
#ifndef DT_BIN_DTCTL_INPUT_H
#define DT_BIN_DTCTL_INPUT_H

#include <iconv.h>
#include <signal.h>

#include "lib/stringinfo.h"
#include "port/pg_crc32c.h"

#include "pipe/boundary.h"

/* A place in the input, with a checksum of all that comes before it. */
typedef struct Place
{
	int64 bytes;
	int64 line;
	pg_crc32c checksum;
} Place;

typedef struct Input
{
	const char *name; /* for messages */
	char *path;		  /* absolute; NULL unless it is a regular file that was named */
	int64 size;		  /* of a regular file, or 0 */
	int64 bytes_read;

	/* What has been read and not yet consumed. */
	const char *data;
	size_t length;
	bool is_all;
	Place place; /* of "data" */

	/* Private. */
	int descriptor;
	StringInfoData buffer;
	iconv_t decoder; /* NULL unless it is UTF-16 or UTF-32 */
	StringInfoData undecoded;
} Input;

/* Set by SIGINT and SIGTERM, to the signal's number. */
extern volatile sig_atomic_t stop_signal;

/* NULL or "-" is standard input. */
extern Input *input_open(const char *name);

/*
 * Decode UTF-16 or UTF-32 from here on, if a byte-order mark or the user says
 * so.  Returns the encoding of the data as the server should take it.
 */
extern const char *input_choose_encoding(Input *input, const char *given);

/* Wait that long at most for more.  Returns false if none came. */
extern bool input_fill(Input *input, int milliseconds);

/* The same for the rest of a record that begins at an offset.  Exits if that is too long. */
extern void input_fill_record(Input *input, size_t offset, int milliseconds);
extern bool input_record_is_too_long(const Input *input, size_t offset);

/* Wait for the first record.  Returns false at the end of the input. */
extern bool input_peek(Input *input, char delimiter, Boundary *boundary);

extern Place input_place_after(const Input *input, size_t length, int64 lines);
extern void input_consume(Input *input, Place place);

/*
 * Consume the whole lines up to a place, and tell how many bytes of a further
 * one lie before it.  Returns false if the input was another then.
 */
extern bool input_skip_to(Input *input, Place place, size_t *unended);

/* A place as an offset token.  The second returns false if it is not one of ours. */
extern char *place_to_token(Place place);
extern bool place_from_token(const char *token, Place *place);

#endif
