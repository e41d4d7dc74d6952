/*
 * dead_letters.h
 *	  Keep the records that a batch rejected.
 */
#ifndef DT_PIPE_DEAD_LETTERS_H
#define DT_PIPE_DEAD_LETTERS_H

#include "pipe/batch.h"
#include "pipe/pipe_tables.h"

/* The sender whose letters the current user may see, or NULL for all. */
extern const char *dead_letters_sender_filter(const Pipe *pipe);

extern void dead_letters_store(const Batch *batch, const Format *format, const char *channel, const char *offset_token);

/*
 * A row for each rejected record: its position, text, bytes if they are not
 * text, SQLSTATE, message, detail, hint and column.
 */
extern Rows *dead_letters_of(const Batch *batch);

#endif
