/*
 * json.h
 *	  Read records of JSON, and cut a JSON array into records.
 */
#ifndef DT_PIPE_JSON_H
#define DT_PIPE_JSON_H

#include "pipe/convert.h"

/*
 * If the data is one array, add its elements to the empty batch and return true.  They are not
 * parsed yet.
 */
extern bool json_split_array(PipeBatch *batch, const char *data, size_t size, const BatchFormat *format);

/* Raise an error if the JSON is nested deeper than MAX_NESTING. */
extern void json_check_nesting(const char *text, size_t length);

/* Add the record's fields to the converter, or the whole record if the pipe has a record column. */
extern void json_read_record(Converter *converter, const PipeRecord *record);

#endif
