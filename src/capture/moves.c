/*
 * moves.c
 *	  Recognize rows that an update moved to another partition.
 *
 * A move is a delete and then an insert.  The delete's WAL record says so, but
 * decoding drops that flag, so internals/partition_move.c carries it along.
 */
#include "postgres.h"

#include "utils/rel.h"

#include "capture/moves.h"
#include "compat.h"
#include "internals/partition_move.h"

/*
 * A BEFORE INSERT row trigger can discard the moved row or insert other rows first, and
 * then the insert that follows the delete is not the move's.
 */
static bool
may_intercept_inserts(Relation relation)
{
	return relation->trigdesc != NULL && relation->trigdesc->trig_insert_before_row;
}

Oid
moves_follow(const ReorderBufferTXN *transaction, Relation relation, const ReorderBufferChange *change)
{
	static TransactionId mover; /* the transaction that last deleted a row to move it */
	static Oid left;			/* that row's partition, if the delete was the previous change */
	Oid origin = transaction->xid == mover ? left : InvalidOid;
	HeapTuple old_row;

	left = InvalidOid;
	if (!relation->rd_rel->relispartition || may_intercept_inserts(relation))
		return InvalidOid;
	if (change->action == REORDER_BUFFER_CHANGE_INSERT)
		return origin != RelationGetRelid(relation) ? origin : InvalidOid;

	old_row = change->action == REORDER_BUFFER_CHANGE_DELETE ? compat_decoded_tuple(change->data.tp.oldtuple) : NULL;
	if (old_row != NULL && partition_move_is_marked(old_row))
	{
		mover = transaction->xid;
		left = RelationGetRelid(relation);
	}
	return InvalidOid;
}
