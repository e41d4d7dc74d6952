/*
 * batch.h
 *	  Cut the data of one call into records, and take them through conversion and insertion.
 */
#ifndef DT_PIPE_BATCH_H
#define DT_PIPE_BATCH_H

#include "pipe/format.h"
#include "pipe/target.h"

/* Why a record was not loaded: the parts of the error.  Detail, hint and column may be NULL. */
typedef struct Rejection
{
	int sqlstate;
	const char *message;
	const char *detail;
	const char *hint;
	const char *column;
} Rejection;

/* The value that a record gives to one column of the target. */
typedef struct RecordField
{
	Datum value;
	int16 column; /* index into Target.columns */
	bool isnull;
} RecordField;

/* The text of one row, and what has become of it. */
typedef struct PipeRecord
{
	const char *text; /* not null-terminated */
	int length;
	bool is_decoded; /* known to be valid in the database's encoding */
	int16 nfields;
	int64 position; /* its line, its number in a JSON array, or in a replay its dead letter's ID */
	const BatchFormat *format;
	RecordField *fields;		/* NULL unless the record has been converted */
	const Rejection *rejection; /* NULL unless the record has been refused */
} PipeRecord;

/* The records that are loaded together. */
typedef struct PipeBatch
{
	const Pipe *pipe;
	PipeTarget *target;
	MemoryContext context;	/* holds all but the pipe, and the caller's data and format */
	bool aborts;			/* raise the error of the first bad record */
	bool stop_if_ambiguous; /* raise an error if an option seems to be missing; see Ambiguity */
	bool is_array;			/* the records are the elements of one JSON array */

	PipeRecord *records;
	int nrecords;
	int capacity;

	/* The record and the column that are being worked on, or NULL.  An error is blamed on them. */
	const PipeRecord *record;
	const TargetColumn *column;

	int64 inserted;		  /* rows, after batch_load() */
	List *ignored_fields; /* the first few names of fields that match no column */
} PipeBatch;

/*
 * Begin an empty batch, and open the pipe's target with RowExclusiveLock.  This switches to the
 * batch's own memory context; batch_destroy() deletes that context and switches back.
 */
extern PipeBatch *batch_create(const Pipe *pipe);
extern void batch_destroy(PipeBatch *batch);

/* Add a record, without copying its text.  The result is valid until the next record is added. */
extern PipeRecord *batch_add_record(PipeBatch *batch, const char *text, size_t length, int64 position, const BatchFormat *format);

/*
 * Fill an empty batch with the records of "data", into which they then point.  "is_decoded" says
 * that the data is valid in the database's encoding.  If the format is CSV without a header, the
 * first record becomes format->header.  "first_line" is the number of the first line after any
 * such header; with 0, lines count from the top of the data.
 */
extern void batch_split(PipeBatch *batch, const char *data, size_t size, bool is_decoded, BatchFormat *format, int64 first_line);

/* Convert and insert each record, or set its rejection.  Returns the number of rejected records. */
extern int64 batch_load(PipeBatch *batch);

/* Is the error a fault of the record that was being loaded, rather than of the server or the pipe? */
extern bool error_is_caused_by_record(const ErrorData *error);

/* Make the error the record's rejection, and free the error.  Call this in the batch's memory context. */
extern void batch_reject(PipeBatch *batch, PipeRecord *record, ErrorData *error);

/* Such as "line 3, column price", for messages.  The column may be NULL. */
extern char *batch_describe_position(const PipeBatch *batch, int64 position, const char *column);

#endif
