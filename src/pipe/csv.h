/*
 * csv.h
 *	  Read records of CSV, whose fields are named by a header.
 */
#ifndef DT_PIPE_CSV_H
#define DT_PIPE_CSV_H

#include "pipe/convert.h"

typedef struct CsvReader CsvReader;

/* Raises an error unless the format's header suits the target. */
extern void csv_check_header(PipeBatch *batch, const BatchFormat *format);

/* Add the record's fields to the converter.  Leaves a reader in converter->csv, for csv_close(). */
extern void csv_read_record(Converter *converter, const PipeRecord *record);

/* Free a reader, which may be NULL. */
extern void csv_close(CsvReader *reader);

#endif
