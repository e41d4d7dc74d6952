/*
 * lenient_input.h
 *	  Read numbers and dates as people write them, and never by a guess.
 */
#ifndef DT_PIPE_LENIENT_INPUT_H
#define DT_PIPE_LENIENT_INPUT_H

#include "pipe/convert.h"

/* The text to give to the column's input function. */
extern const char *lenient_input_normalize(Converter *converter, const Column *column, const char *text);

#endif
