/*
 * lenient_input.h
 *	  Rewrite numbers and dates as people write them into what PostgreSQL reads, without guessing.
 */
#ifndef DT_PIPE_LENIENT_INPUT_H
#define DT_PIPE_LENIENT_INPUT_H

#include "pipe/convert.h"

/*
 * The text to give to the column's input function for a field of the current record, which may be
 * "text" itself.  Raises an error if the value is ambiguous, or does not fit the format's options.
 */
extern const char *lenient_input_normalize(Converter *converter, const TargetColumn *column, const char *text);

#endif
