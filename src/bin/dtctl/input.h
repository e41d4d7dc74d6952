/*
 * input.h
 *	  Read a file or standard input through a buffer, and keep track of the position.
 */
#ifndef DT_BIN_DTCTL_INPUT_H
#define DT_BIN_DTCTL_INPUT_H

#include <iconv.h>
#include <signal.h>

#include "lib/stringinfo.h"
#include "port/pg_crc32c.h"

#include "pipe/boundary.h"

/*
 * A position in the input, with a checksum of all that comes before it.  Bytes are counted after
 * any decoding.
 */
typedef struct InputPosition
{
	int64 bytes;
	int64 line; /* from 1 */
	pg_crc32c checksum;
} InputPosition;

typedef struct IngestInput
{
	const char *name; /* for messages */
	char *path;		  /* absolute; NULL unless the input is a regular file that was named */
	int64 size;		  /* of a regular file, or 0 */
	int64 bytes_read;

	/* What has been read and not yet consumed. */
	const char *data;
	size_t length;
	bool at_end;			/* nothing more will be read */
	InputPosition position; /* of "data" */

	/* Private to input.c. */
	int descriptor;
	StringInfoData buffer;
	iconv_t decoder;		  /* NULL unless the input is UTF-16 or UTF-32 */
	StringInfoData undecoded; /* what has been read and not yet given to the decoder */
} IngestInput;

/* Set by SIGINT and SIGTERM, to the signal's number. */
extern volatile sig_atomic_t stop_signal;

/* Open a file, or for NULL or "-" standard input.  Exits on failure. */
extern IngestInput *input_open(const char *name);

/*
 * Call this before anything is consumed.  If a byte order mark or "given" says that the input is
 * UTF-16 or UTF-32, it is converted to UTF-8 from now on.  Returns the encoding in which the
 * server should take the data, or NULL if none is known.  Exits if the input is clearly not text.
 */
extern const char *input_choose_encoding(IngestInput *input, const char *given);

/*
 * Read more, which may move "data".  Returns false if nothing could be read within that time or
 * half a second, whichever is less, at the end of the input, and after a signal.
 */
extern bool input_fill(IngestInput *input, int milliseconds);

/*
 * input_fill() for the rest of the record that begins at "offset" in the data.  Exits if the
 * record is too long.
 */
extern void input_fill_record(IngestInput *input, size_t offset, int milliseconds);

/* Is the data from "offset" on, which has no whole record, longer than any record may be? */
extern bool input_record_is_too_long(const IngestInput *input, size_t offset);

/*
 * Read until the data begins with a whole record, and measure it.  Returns false at the end, or
 * after a signal.
 */
extern bool input_peek(IngestInput *input, char delimiter, Boundary *boundary);

/* The position after the first "length" bytes of the data, which span that many lines. */
extern InputPosition input_position_after(const IngestInput *input, size_t length, int64 lines);

/* Drop the data up to a position that input_position_after() gave. */
extern void input_consume(IngestInput *input, InputPosition position);

/*
 * Consume the whole lines before a position that an earlier run reached.  *unended is set to the
 * bytes of a further line that lie before the position, which are not consumed.  Returns false if
 * the input up to there is not what it was, or after a signal.
 */
extern bool input_skip_to(IngestInput *input, InputPosition position, size_t *unended);

/*
 * Convert between a position and an offset token.  position_from_token() returns false for a token
 * that dtctl did not write.
 */
extern char *position_to_token(InputPosition position);
extern bool position_from_token(const char *token, InputPosition *position);

#endif
