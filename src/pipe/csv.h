/*
 * csv.h
 *	  Read records of CSV, whose fields are named by a header.
 */
#ifndef DT_PIPE_CSV_H
#define DT_PIPE_CSV_H

#include "pipe/convert.h"

typedef struct CsvReader CsvReader;

/* Raises an error unless the format's header suits the target. */
extern void csv_check_header(Batch *batch, const Format *format);

/* Keeps a reader in the converter, which may be NULL when it comes to be closed. */
extern void csv_read_record(Converter *converter, const Record *record);
extern void csv_close(CsvReader *reader);

#endif
