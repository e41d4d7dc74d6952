/*
 * batch.h
 *	  The records of one call, on their way from text to the target.
 */
#ifndef DT_PIPE_BATCH_H
#define DT_PIPE_BATCH_H

#include "pipe/format.h"
#include "pipe/target.h"

/* Why a record was not loaded. */
typedef struct Rejection
{
	int sqlstate;
	const char *message;
	const char *detail;
	const char *hint;
	const char *column;
} Rejection;

typedef struct Field
{
	Datum value;
	int16 column; /* index into Target.columns */
	bool isnull;
} Field;

typedef struct Record
{
	const char *text; /* not terminated */
	int length;
	bool is_decoded; /* known to be valid in the database's encoding */
	int16 nfields;
	int64 position; /* its line, or its number in an array */
	const Format *format;
	Field *fields;
	const Rejection *rejection;
} Record;

typedef struct Batch
{
	const Pipe *pipe;
	Target *target;
	MemoryContext context;
	bool aborts;			/* at the first bad record */
	bool stop_if_ambiguous; /* if the whole batch looks to need another option */
	bool is_array;

	Record *records;
	int nrecords;
	int capacity;

	/* What is being worked on, for error messages. */
	const Record *record;
	const Column *column;

	int64 inserted;
	List *ignored_fields; /* the first few */
} Batch;

/* The current memory context is the batch's own until batch_destroy(). */
extern Batch *batch_create(const Pipe *pipe);
extern void batch_destroy(Batch *batch);

extern Record *batch_add_record(Batch *batch, const char *text, size_t length, int64 position, const Format *format);

/*
 * Cut data into records, which point into it, and take a CSV header into the
 * format.  "first_line" numbers the line after any header; 0 counts from the top.
 */
extern void batch_split(Batch *batch, const char *data, size_t size, bool is_decoded, Format *format, int64 first_line);

/* Convert and insert the records, or set their rejections.  Returns how many have one. */
extern int64 batch_load(Batch *batch);

/* Is the error a fault of the record that met it? */
extern bool error_is_the_records(const ErrorData *error);

/* Frees the error. */
extern void batch_reject(Batch *batch, Record *record, ErrorData *error);

/* Where a record stood, in words. */
extern char *batch_place(const Batch *batch, int64 position, const char *column);

#endif
