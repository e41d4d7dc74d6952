/*
 * moves.h
 *	  Recognize rows that an update moved to another partition.
 */
#ifndef DT_CAPTURE_MOVES_H
#define DT_CAPTURE_MOVES_H

#include "replication/reorderbuffer.h"

#include "changelog/batch.h"
#include "internals/private_message.h"

/* Call before the changes of each decoded transaction. */
extern void moves_begin_transaction(void);

/* Call for each message about a move. */
extern void moves_note_message(const PrivateMessage *message);

/*
 * Call for each decoded change, of any table.  Returns where the row came from if this is
 * the second half of a move, and else zeros.
 */
extern MoveOrigin moves_follow(Relation relation, const ReorderBufferChange *change);

#endif
