/*
 * json.h
 *	  Read records that are JSON objects.
 */
#ifndef DT_PIPE_JSON_H
#define DT_PIPE_JSON_H

#include "pipe/convert.h"

/* If the data is one array, add its elements to the batch and return true. */
extern bool json_split_array(Batch *batch, const char *data, size_t size, const Format *format);

extern void json_check_nesting(const char *text, size_t length);
extern void json_read_record(Converter *converter, const Record *record);

#endif
