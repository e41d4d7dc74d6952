/*
 * dead_letters.h
 *	  Keep the records that a batch rejected, and let users correct or discard them.
 */
#ifndef DT_PIPE_DEAD_LETTERS_H
#define DT_PIPE_DEAD_LETTERS_H

#include "pipe/batch.h"
#include "pipe/pipe_tables.h"

/* The name of the sender whose dead letters the current user may see, or NULL if the user may see all. */
extern const char *dead_letters_sender_filter(const Pipe *pipe);

/*
 * Store each rejected record of a loaded batch, with the current user as its sender.  The token
 * may be NULL.
 */
extern void dead_letters_store(const PipeBatch *batch, const BatchFormat *format, const char *channel, const char *offset_token);

/*
 * A row for each rejected record: its position, its text, its bytes if they could not be decoded,
 * and the SQLSTATE, message, detail, hint and column of its error.  Free the result with
 * rows_end().
 */
extern PipeRows *dead_letters_of(const PipeBatch *batch);

#endif
