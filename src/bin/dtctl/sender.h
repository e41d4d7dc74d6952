/*
 * sender.h
 *	  Append batches to a channel exactly once, even if the connection is lost.
 */
#ifndef DT_BIN_DTCTL_SENDER_H
#define DT_BIN_DTCTL_SENDER_H

#include "bin/dtctl/connection.h"
#include "bin/dtctl/preamble.h"

typedef struct RowCounts
{
	int64 loaded;
	int64 rejected;
} RowCounts;

/*
 * The columns of a batch's result that follow the two counts.  Each holds a list, one item in a
 * row and then nulls.
 */
#define RESULT_IGNORED_FIELD 2
#define RESULT_ERROR 3

typedef struct Sender
{
	const char *pipe;
	const char *channel;
	int retry_seconds; /* how long to try again with one batch */
	const InputDialect *dialect;

	char *token;	  /* the channel's last committed offset token, or NULL */
	RowCounts counts; /* of this run */

	/* Private to sender.c, but the caller finishes the connection. */
	PGconn *connection;
	char *epoch;
	RowCounts earlier; /* of the channel before this run */
} Sender;

/* Connect, and open the channel.  With "restart", drop the channel first.  Exits on failure. */
extern void sender_open(Sender *sender, bool restart);

/*
 * Append a batch, and try again after contention or a lost connection.  Exits on failure.  Returns
 * the result of append_bytes(), or NULL if the batch committed but its result was lost.  A NULL
 * token leaves the channel's token as it is.
 */
extern PGresult *sender_append(Sender *sender, const StringInfoData *batch, int64 first_line, const char *token);

/* Drop the channel, and ignore any failure. */
extern void sender_drop_channel(Sender *sender);

#endif
