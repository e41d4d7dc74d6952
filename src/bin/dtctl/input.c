/*
 * input.c
 *	  Read a file or standard input through a buffer, and keep track of the position.
 *
 * To resume, we read again all that was loaded and compare its checksum.  That is far quicker than
 * loading, and works on input that cannot seek.  It also tells a file that has grown from any
 * other file, which neither an inode nor the first few lines would.
 */
#include "postgres_fe.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bin/dtctl/dtctl.h"
#include "bin/dtctl/input.h"

#define READ_SIZE (256 * 1024)

/* A row that is longer than the server takes is still sent, to become a dead letter, up to this size. */
#define MAX_LINE_MB 64

/* No wait is longer, because a signal may come between the check for it and the wait. */
#define LONGEST_WAIT_MS 500

#define TOKEN_FORMAT "line %lld, byte %lld, crc32c %08x"

volatile sig_atomic_t stop_signal;

IngestInput *
input_open(const char *name)
{
	IngestInput *input = pg_malloc0(sizeof(IngestInput));
	bool is_named = name != NULL && strcmp(name, "-") != 0;
	struct stat status;

	input->name = is_named ? psprintf("\"%s\"", name) : "standard input";
	input->descriptor = is_named ? open(name, O_RDONLY) : STDIN_FILENO;
	if (input->descriptor < 0 || fstat(input->descriptor, &status) != 0)
		pg_fatal("could not open %s: %m", input->name);
	if (S_ISREG(status.st_mode))
		input->size = status.st_size;
	if (S_ISREG(status.st_mode) && is_named && (input->path = realpath(name, NULL)) == NULL)
		pg_fatal("could not resolve the path %s: %m", input->name);

	initStringInfo(&input->buffer);
	initStringInfo(&input->undecoded);
	input->data = input->buffer.data;
	input->position.line = 1;
	INIT_CRC32C(input->position.checksum);
	return input;
}

/*
 * Convert "undecoded" to UTF-8 in the buffer, except for an incomplete last character.  What
 * cannot be decoded becomes a byte that is not valid in UTF-8, which makes its row a dead letter.
 */
static void
decode(IngestInput *input)
{
	StringInfo out = &input->buffer;
	char *from = input->undecoded.data;
	size_t left = input->undecoded.len;

	Assert(input->decoder != NULL);
	while (left > 0)
	{
		size_t room = 2 * left;
		char *to;
		bool is_stuck;

		enlargeStringInfo(out, (int) room);
		to = out->data + out->len;
		is_stuck = iconv(input->decoder, &from, &left, &to, &room) == (size_t) -1;
		out->len = (int) (to - out->data);
		if (!is_stuck || (errno == EINVAL && !input->at_end))
			break;
		appendStringInfoChar(out, '\xFF');
		from += Min(left, 2);
		left -= Min(left, 2);
	}
	memmove(input->undecoded.data, from, left);
	input->undecoded.len = (int) left;
}

/* Move the unconsumed data to the start of the buffer, and add what one read() gives. */
static void
read_once(IngestInput *input)
{
	StringInfo into = input->decoder != NULL ? &input->undecoded : &input->buffer;
	ssize_t count;

	Assert(!input->at_end);
	Assert(input->data >= input->buffer.data && input->data + input->length == input->buffer.data + input->buffer.len);
	if (input->data != input->buffer.data)
		memmove(input->buffer.data, input->data, input->length);
	input->buffer.len = (int) input->length;
	enlargeStringInfo(into, READ_SIZE);
	count = read(input->descriptor, into->data + into->len, (size_t) READ_SIZE);
	if (count < 0 && errno != EINTR && errno != EAGAIN)
		pg_fatal("could not read %s: %m", input->name);

	/*
	 * After a signal, end of file is not the end of the data: Ctrl-C ends the writer too, perhaps
	 * in mid-line.
	 */
	input->at_end = count == 0 && stop_signal == 0;
	into->len += (int) Max(count, 0);
	input->bytes_read += Max(count, 0);
	if (input->decoder != NULL)
		decode(input);
	input->data = input->buffer.data;
	input->length = input->buffer.len;
}

bool
input_fill(IngestInput *input, int milliseconds)
{
	struct pollfd wanted = {input->descriptor, POLLIN};

	if (input->at_end || stop_signal != 0 || poll(&wanted, 1, Min(milliseconds, LONGEST_WAIT_MS)) <= 0)
		return false;
	read_once(input);
	return true;
}

bool
input_record_is_too_long(const IngestInput *input, size_t offset)
{
	Assert(offset <= input->length);
	return input->length - offset > (size_t) MAX_LINE_MB * MEGABYTE;
}

void
input_fill_record(IngestInput *input, size_t offset, int milliseconds)
{
	size_t before = input->length - offset;

	if (input_record_is_too_long(input, offset))
	{
		pg_log_error("the row at line " INT64_FORMAT " of %s is longer than the limit of %d MB",
					 input->position.line, input->name, MAX_LINE_MB);
		pg_log_error_hint("A row is one line of JSON or one record of CSV, in which a quote may have been left open.");
		exit(EXIT_BAD_INPUT);
	}

	/* The caller searches the record from its start again, so read until a long record has doubled. */
	while (input_fill(input, milliseconds) && before > (size_t) READ_SIZE && input->length - offset < 2 * before &&
		   !input_record_is_too_long(input, offset))
		milliseconds = 50;
}

bool
input_peek(IngestInput *input, char delimiter, Boundary *boundary)
{
	while (!find_boundary(input->data, input->length, delimiter, input->at_end, boundary))
	{
		if (stop_signal != 0)
			return false;
		input_fill_record(input, 0, INT_MAX);
	}
	return input->length > 0;
}

static bool
begins_with(const IngestInput *input, const char *bytes, size_t length)
{
	return input->length >= length && memcmp(input->data, bytes, length) == 0;
}

/*
 * The name of the input's encoding if that is UTF-16 or UTF-32, by its byte order mark or as
 * given.  Otherwise NULL.
 */
static const char *
wide_encoding(const IngestInput *input, const char *given)
{
	if (begins_with(input, "\xFF\xFE\0\0", 4) || begins_with(input, "\0\0\xFE\xFF", 4))
		return "UTF-32";
	if (begins_with(input, "\xFF\xFE", 2) || begins_with(input, "\xFE\xFF", 2))
		return "UTF-16";
	if (given != NULL && (pg_strncasecmp(given, "UTF-16", 6) == 0 || pg_strncasecmp(given, "UTF-32", 6) == 0))
		return given;
	return NULL;
}

/*
 * Exit with advice if the input begins like a compressed file, an archive, or UTF-16 without a
 * byte order mark.
 */
static void
require_text(const IngestInput *input)
{
	const char *problem;
	const char *hint;

	if (begins_with(input, "\x1F\x8B", 2) || begins_with(input, "\x28\xB5\x2F\xFD", 4))
	{
		problem = "is compressed";
		hint = "Unpack it on the way, as in: zcat FILE | dtctl ingest PIPE --channel=NAME";
	}
	else if (begins_with(input, "PK\3\4", 4) || begins_with(input, "\xD0\xCF\x11\xE0", 4))
	{
		problem = "is an archive or a workbook";
		hint = "Unpack it, or save the sheet as CSV.";
	}
	else if (memchr(input->data, '\0', Min(input->length, 2)) != NULL)
	{
		problem = "begins with a zero byte, so its encoding is not UTF-8";
		hint = input->data[0] != '\0' ? "If it is text, try --encoding=UTF-16LE." : "If it is text, try --encoding=UTF-16BE.";
	}
	else
		return;
	pg_log_error("%s %s", input->name, problem);
	pg_log_error_hint("%s", hint);
	exit(EXIT_BAD_INPUT);
}

const char *
input_choose_encoding(IngestInput *input, const char *given)
{
	const char *wide;

	while (input->length < 4 && memchr(input->data, '\n', input->length) == NULL && !input->at_end && stop_signal == 0)
		(void) input_fill(input, INT_MAX);
	wide = wide_encoding(input, given);
	if (wide == NULL)
	{
		require_text(input);
		return byte_order_mark_length(input->data, input->length) > 0 ? "UTF8" : given;
	}

	input->decoder = iconv_open("UTF-8", wide);
	if ((intptr_t) input->decoder == -1)
		usage_error("unknown encoding \"%s\"", wide);
	appendBinaryStringInfo(&input->undecoded, input->data, (int) input->length);
	resetStringInfo(&input->buffer);
	decode(input);
	input->data = input->buffer.data;
	input->length = input->buffer.len;
	return "UTF8";
}

InputPosition
input_position_after(const IngestInput *input, size_t length, int64 lines)
{
	InputPosition position = {input->position.bytes + (int64) length, input->position.line + lines, input->position.checksum};

	Assert(length <= input->length);
	COMP_CRC32C(position.checksum, input->data, length);
	return position;
}

void
input_consume(IngestInput *input, InputPosition position)
{
	Assert(position.bytes >= input->position.bytes && position.bytes - input->position.bytes <= (int64) input->length);
	input->data += position.bytes - input->position.bytes;
	input->length -= position.bytes - input->position.bytes;
	input->position = position;
}

bool
input_skip_to(IngestInput *input, InputPosition position, size_t *unended)
{
	for (;;)
	{
		int64 left = position.bytes - input->position.bytes;
		size_t whole = (size_t) Max(Min((int64) input->length, left), 0);

		while (whole > 0 && input->data[whole - 1] != '\n' && input->data[whole - 1] != '\r')
			whole--;
		input_consume(input, input_position_after(input, whole, 0));
		left -= (int64) whole;
		if (left < 0 || stop_signal != 0 || (input->at_end && (int64) input->length < left))
			return false;

		/* It takes one byte more to tell whether a line that had no end has grown. */
		*unended = (size_t) left;
		if (left == 0 || input->length > *unended || input->at_end)
			break;
		if (input_record_is_too_long(input, 0))
			return false;
		input_fill_record(input, 0, INT_MAX);
	}
	if (!EQ_CRC32C(input_position_after(input, *unended, 0).checksum, position.checksum))
		return false;
	input->position.line = position.line - (*unended > 0);
	return true;
}

char *
position_to_token(InputPosition position)
{
	return psprintf(TOKEN_FORMAT, (long long) position.line, (long long) position.bytes, position.checksum);
}

bool
position_from_token(const char *token, InputPosition *position)
{
	long long line;
	long long bytes;

	if (sscanf(token, TOKEN_FORMAT, &line, &bytes, &position->checksum) != 3)
		return false;
	position->line = line;
	position->bytes = bytes;
	return true;
}
