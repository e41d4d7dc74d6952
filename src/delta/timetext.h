/*
 * timetext.h
 *	  Conversions of text to times, which read the clock if the text is "now".
 */
#ifndef DT_DELTA_TIMETEXT_H
#define DT_DELTA_TIMETEXT_H

#include "nodes/parsenodes.h"

/* Is this node a cast of a literal such as 'now'::text to a date or time? */
extern bool timetext_is_clock(const Node *node);

/* Does the query convert text to a time, where the text may turn out to be relative? */
extern bool timetext_is_converted(const Query *query);

/* A copy of the query in which each such conversion raises ERRCODE_RELATIVE_TIME for relative text. */
extern Query *timetext_add_checks(const Query *query);

#endif
