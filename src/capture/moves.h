/*
 * moves.h
 *	  Recognize rows that an update moved to another partition.
 */
#ifndef DT_CAPTURE_MOVES_H
#define DT_CAPTURE_MOVES_H

#include "replication/reorderbuffer.h"

/*
 * Call for each decoded change, of any table.  Returns the partition that the
 * row came from if this is the second half of a move, and else InvalidOid.
 */
extern Oid moves_follow(const ReorderBufferTXN *transaction, Relation relation, const ReorderBufferChange *change);

#endif
