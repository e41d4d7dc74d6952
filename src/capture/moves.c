/*
 * moves.c
 *	  Recognize rows that an update moved to another partition.
 *
 * A move is a delete and then an insert.  The delete's WAL record says so, but
 * decoding drops that flag, so internals/partition_move.c carries it along.
 *
 * The insert is the very next change, unless its partition has a BEFORE INSERT row trigger.
 * Then the writer announces both the delete and the insert (internals/move_watch.c).  A
 * trigger may move rows too, so there is one announced move for each depth of triggers.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/rel.h"

#include "capture/moves.h"
#include "compat.h"
#include "internals/partition_move.h"

typedef struct AnnouncedMove
{
	int depth;
	bool is_triggered; /* its insert will be announced too */
	MoveOrigin origin; /* the lsn is 0 until the delete is decoded */
} AnnouncedMove;

static List *announced;			/* AnnouncedMoves by rising depth, in TopMemoryContext */
static MoveOrigin next_insert;	/* of the next change, if that is an insert; or zeros */
static bool next_was_announced; /* next_insert comes from a message, not from the previous change */

/* Forget the moves at this depth and deeper, which are over. */
static void
forget_from(int depth)
{
	while (announced != NIL && ((AnnouncedMove *) llast(announced))->depth >= depth)
	{
		pfree(llast(announced));
		announced = list_delete_last(announced);
	}
}

void
moves_begin_transaction(void)
{
	forget_from(0);
	next_insert = (MoveOrigin){0};
}

static void
note_departure(const PrivateMessage *message)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	AnnouncedMove *move = palloc(sizeof(AnnouncedMove));

	forget_from(message->depth);
	*move = (AnnouncedMove){message->depth, message->kind == MESSAGE_MOVE_TRIGGERED, {message->relid}};
	announced = lappend(announced, move);
	MemoryContextSwitchTo(caller);
}

static void
note_arrival(const PrivateMessage *message)
{
	const AnnouncedMove *move;

	forget_from(message->depth + 1);
	move = announced != NIL ? llast(announced) : NULL;
	next_insert = (MoveOrigin){message->relid};
	next_was_announced = true;
	if (move != NULL && move->depth == message->depth && move->origin.partition == message->relid)
		next_insert = move->origin;
	forget_from(message->depth);
}

void
moves_note_message(const PrivateMessage *message)
{
	if (message->kind == MESSAGE_MOVE_ARRIVES)
		note_arrival(message);
	else
		note_departure(message);
}

static void
note_delete(MoveOrigin origin)
{
	for (int i = list_length(announced) - 1; i >= 0; i--)
	{
		AnnouncedMove *move = list_nth(announced, i);

		if (move->origin.partition != origin.partition || !XLogRecPtrIsInvalid(move->origin.lsn))
			continue;
		move->origin = origin;
		if (move->is_triggered)
			return;
		break;
	}
	next_insert = origin;
	next_was_announced = false;
}

/* A writer without the library announces nothing.  Its insert is then taken for a new row, which loses none. */
static bool
may_intercept_inserts(Relation relation)
{
	return relation->trigdesc != NULL && relation->trigdesc->trig_insert_before_row;
}

MoveOrigin
moves_follow(Relation relation, const ReorderBufferChange *change)
{
	MoveOrigin origin = next_insert;
	HeapTuple old_row;

	next_insert = (MoveOrigin){0};
	if (!relation->rd_rel->relispartition)
		return (MoveOrigin){0};
	if (change->action == REORDER_BUFFER_CHANGE_INSERT && origin.partition != RelationGetRelid(relation) &&
		(next_was_announced || !may_intercept_inserts(relation)))
		return origin;

	old_row = change->action == REORDER_BUFFER_CHANGE_DELETE ? compat_decoded_tuple(change->data.tp.oldtuple) : NULL;
	if (old_row != NULL && partition_move_is_marked(old_row))
		note_delete((MoveOrigin){.partition = RelationGetRelid(relation), .lsn = change->lsn});
	return (MoveOrigin){0};
}
