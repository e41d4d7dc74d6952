/*
 * convert.h
 *	  Turn records into values of the target's columns.
 */
#ifndef DT_PIPE_CONVERT_H
#define DT_PIPE_CONVERT_H

#include "pipe/batch.h"

/*
 * A sign that the batch is written in another way than it is being read.  If no
 * record refutes it, it is likelier a missing option than some bad records.
 */
typedef struct Doubt
{
	const Record *record; /* the first that raised it */
	Rejection cause;
	bool is_refuted;
} Doubt;

/* What the readers of JSON and CSV work with. */
typedef struct Converter
{
	Batch *batch;
	int next;			   /* record */
	MemoryContext scratch; /* reset after each record */

	/* The record so far. */
	Field *fields;
	int nfields;
	int *last_set; /* for each column, the last record that set it, plus one */

	struct CsvReader *csv;

	Doubt *date_doubts; /* for each column */
	Doubt decimal_doubt;
	Doubt encoding_doubt;
	Doubt shape_doubt;
} Converter;

/* Set the fields or the rejection of each record. */
extern void convert_records(Batch *batch);

/* Bring its text into the database's encoding. */
extern void record_decode(Record *record);

/* Begin a column's value, and complete it. */
extern void convert_begin_field(Converter *converter, Column *column);
extern void convert_end_field(Converter *converter, Datum value, bool isnull);

/* Both in one, for text as people write it.  NULL is null. */
extern void convert_text_field(Converter *converter, Column *column, const char *text);

/* Deal with a field that names no column. */
extern void convert_unknown_field(Batch *batch, const Format *format, const char *name);

/* Note a doubt about the current record, and with the second, reject it too. */
extern void doubt_note(Converter *converter, Doubt *doubt, const Rejection *cause);
extern void doubt_raise(Converter *converter, Doubt *doubt, const Rejection *cause);

extern void rejection_raise(const Rejection *rejection);

#endif
