/*
 * log_hint.h
 *	  Add a hint to the log's report of a dynamic table that reads a temporary table.
 */
#ifndef DT_COMMANDS_LOG_HINT_H
#define DT_COMMANDS_LOG_HINT_H

/* Call for every report that is about to be logged. */
extern void log_hint_add(ErrorData *report);

#endif
