/*
 * boundary.h
 *	  Find where a record of JSON Lines or CSV ends, without parsing it.
 *
 * The server cuts a batch into records first, so that a record which does not parse cannot take
 * its neighbours with it.  dtctl includes this file too, because it must cut a file into batches
 * at the very same places.  So nothing here may need the backend.
 */
#ifndef DT_PIPE_BOUNDARY_H
#define DT_PIPE_BOUNDARY_H

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define BYTE_ORDER_MARK_LENGTH 3

#define MEGABYTE (1024 * 1024)
#define MAX_RECORD_MB 16
#define MAX_BATCH_MB 128
#define MAX_BATCH_RECORDS 1000000
#define MAX_NESTING 500

/* Where a record ends, and what its quotes are like. */
typedef struct Boundary
{
	size_t length;		   /* of the record, without its line end */
	size_t next;		   /* the offset of the next record */
	int lines;			   /* how many lines the record spans */
	bool has_inner_quote;  /* a field has a quote but does not begin with one */
	bool has_broken_quote; /* a quote is never closed, or is closed in the middle of a field */
} Boundary;

/* The offset of the first CR or LF from "offset" on, or else "size". */
static inline size_t
find_line_end(const char *data, size_t offset, size_t size)
{
	/* Search in small steps, or a file without any LF would be searched to its end for each line. */
	while (offset < size)
	{
		size_t step = Min(size - offset, 512);
		const char *feed = memchr(data + offset, '\n', step);
		const char *carriage = memchr(data + offset, '\r', feed != NULL ? (size_t) (feed - data) - offset : step);

		if (carriage != NULL || feed != NULL)
			return (carriage != NULL ? carriage : feed) - data;
		offset += step;
	}
	return size;
}

/*
 * The offset of the quote that closes the quote at "offset", or else "size".  Passes over doubled
 * quotes.
 */
static inline size_t
find_closing_quote(const char *data, size_t offset, size_t size)
{
	Assert(offset < size && data[offset] == '"');
	for (;;)
	{
		const char *quote = memchr(data + offset + 1, '"', size - offset - 1);

		if (quote == NULL)
			return size;
		offset = quote - data + 1;
		if (offset == size || data[offset] != '"')
			return offset - 1;
	}
}

/*
 * The length of the CSV record at the start of "data", or "size" if it takes more data to tell.
 * Sets the boundary's flags and adds to its lines.  A record with a broken quote ends with the
 * line in which that quote opens, so that the lines after it still load.
 */
static inline size_t
find_csv_end(const char *data, size_t size, char delimiter, bool at_end_of_input, Boundary *boundary)
{
	bool starts_field = true;
	size_t i = 0;

	while (i < size && data[i] != '\n' && data[i] != '\r')
	{
		if (data[i] == '"' && starts_field)
		{
			size_t after = find_closing_quote(data, i, size) + 1;

			while (after < size && data[after] == ' ')
				after++;
			if (after >= size && !at_end_of_input)
				return size;
			if (after > size ||
				(after < size && data[after] != delimiter && data[after] != '\n' && data[after] != '\r'))
			{
				boundary->has_broken_quote = true;
				return find_line_end(data, i, size);
			}
			for (; i < after; i++)
				boundary->lines += data[i] == '\n' || (data[i] == '\r' && data[i + 1] != '\n');
			continue;
		}
		boundary->has_inner_quote |= data[i] == '"';
		starts_field = data[i] == delimiter || (starts_field && data[i] == ' ');
		i++;
	}
	return i;
}

/*
 * Measure the record at the start of "data".  The delimiter is 0 for JSON Lines.  Returns false if
 * the record or its line end may go on beyond "size", which cannot be at the end of the input.
 */
static inline bool
find_boundary(const char *data, size_t size, char delimiter, bool at_end_of_input, Boundary *boundary)
{
	size_t end = find_line_end(data, 0, size);

	*boundary = (Boundary){.lines = 1};
	if (delimiter != '\0' && memchr(data, '"', end) != NULL)
		end = find_csv_end(data, size, delimiter, at_end_of_input, boundary);
	boundary->length = end;
	boundary->next = Min(end + 1, size);
	if (end + 1 < size && data[end] == '\r' && data[end + 1] == '\n')
		boundary->next++;
	return at_end_of_input || end + 1 < size || (end < size && data[end] == '\n');
}

/*
 * The offset of the comma or bracket that follows the JSON value at "offset", or else "size".
 * Raises *deepest to the depth of the value's nesting.
 */
static inline size_t
find_json_value_end(const char *data, size_t offset, size_t size, int *deepest)
{
	bool in_string = false;
	int depth = 0;

	for (; offset < size; offset++)
	{
		char c = data[offset];

		if (in_string && c == '\\')
			offset++;
		else if (c == '"')
			in_string = !in_string;
		else if (in_string)
			continue;
		else if (c == '{' || c == '[')
		{
			depth++;
			*deepest = Max(*deepest, depth);
		}
		else if (depth == 0 && (c == ',' || c == '}' || c == ']'))
			return offset;
		else if (c == '}' || c == ']')
			depth--;
	}
	return size;
}

/*
 * Has the record nothing but spaces, tabs, delimiters, and the Ctrl-Z with which DOS programs end
 * a file?
 */
static inline bool
is_blank_record(const char *data, size_t length, char delimiter)
{
	for (size_t i = 0; i < length; i++)
		if (data[i] != ' ' && data[i] != '\t' && data[i] != '\x1A' && (data[i] != delimiter || delimiter == '\0'))
			return false;
	return true;
}

static inline size_t
byte_order_mark_length(const char *data, size_t size)
{
	return size >= BYTE_ORDER_MARK_LENGTH && memcmp(data, BYTE_ORDER_MARK, BYTE_ORDER_MARK_LENGTH) == 0
			   ? BYTE_ORDER_MARK_LENGTH
			   : 0;
}

#endif
