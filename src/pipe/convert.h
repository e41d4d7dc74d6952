/*
 * convert.h
 *	  Turn records into values of the target's columns.
 */
#ifndef DT_PIPE_CONVERT_H
#define DT_PIPE_CONVERT_H

#include "pipe/batch.h"

/*
 * A sign that the batch needs an option that was not given, such as a date like 01/02/2024 without
 * "date_order".  A record that can be read in only the assumed way refutes the ambiguity.  If no
 * record does, a missing option is likelier than some bad records, and a batch with
 * stop_if_ambiguous fails as a whole.
 */
typedef struct Ambiguity
{
	const PipeRecord *record; /* the first record that showed the ambiguity, or NULL */
	Rejection cause;
	bool is_refuted;
} Ambiguity;

/* The state of a batch's conversion, which the readers of JSON and CSV share. */
typedef struct Converter
{
	PipeBatch *batch;
	int next;			   /* the index of the record that is being converted */
	MemoryContext scratch; /* reset after each record */

	/* The fields of that record so far. */
	RecordField *fields;
	int nfields;
	int *last_set; /* for each column, the index of the last record that set it, plus one */

	struct CsvReader *csv; /* NULL until a record of CSV is read */

	Ambiguity *date_ambiguities; /* for each column */
	Ambiguity decimal_ambiguity;
	Ambiguity encoding_ambiguity;
	Ambiguity shape_ambiguity; /* rows have another number of fields than the header */
} Converter;

/* Set the fields or the rejection of each record.  If the batch aborts, a bad record raises its error. */
extern void convert_records(PipeBatch *batch);

/* Bring the record's text into the database's encoding.  Raises an error if it is not valid in its own. */
extern void record_decode(PipeRecord *record);

/*
 * Add a field to the current record.  Compute the value between the two calls, so that an error
 * names the column.  The value is copied into the batch's memory context.
 */
extern void convert_begin_field(Converter *converter, TargetColumn *column);
extern void convert_end_field(Converter *converter, Datum value, bool isnull);

/* Add a field from text as people write it; see lenient_input.c.  NULL gives a null. */
extern void convert_text_field(Converter *converter, TargetColumn *column, const char *text);

/* For a field that names no column: raise an error if the format says so, or else list it as ignored. */
extern void convert_unknown_field(PipeBatch *batch, const BatchFormat *format, const char *name);

/*
 * Note that the current record shows the ambiguity, unless an earlier record did.  The cause needs
 * a hint.
 */
extern void ambiguity_note(Converter *converter, Ambiguity *ambiguity, const Rejection *cause);

/* Like ambiguity_note(), and then raise the cause as the record's error. */
extern void ambiguity_raise(Converter *converter, Ambiguity *ambiguity, const Rejection *cause);

/* Raise the rejection as an ERROR. */
extern void rejection_raise(const Rejection *rejection);

#endif
