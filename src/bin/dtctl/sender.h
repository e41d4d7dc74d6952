/*
 * sender.h
 *	  Append batches to a channel exactly once, through lost connections.
 */
#ifndef DT_BIN_DTCTL_SENDER_H
#define DT_BIN_DTCTL_SENDER_H

#include "bin/dtctl/connection.h"
#include "bin/dtctl/preamble.h"

typedef struct Counts
{
	int64 loaded;
	int64 rejected;
} Counts;

/* Columns of the result of a batch, after the counts.  Each has a value in the first few rows. */
#define RESULT_IGNORED_FIELD 2
#define RESULT_ERROR 3

typedef struct Sender
{
	const char *pipe;
	const char *channel;
	int patience; /* in seconds, for one batch */
	const Dialect *dialect;

	char *token;   /* the last committed, or NULL */
	Counts counts; /* of this run */

	/* Private. */
	PGconn *connection;
	char *epoch;
	Counts earlier; /* of the channel before this run */
} Sender;

/* All of these exit on failure. */
extern void sender_open(Sender *sender, bool restart);

/* The result of append_bytes(), or NULL if only the commit is known.  A NULL token leaves it as it is. */
extern PGresult *sender_append(Sender *sender, const StringInfoData *batch, int64 first_line, const char *token);

/* This one reports nothing, as it only tidies up. */
extern void sender_drop_channel(Sender *sender);

#endif
