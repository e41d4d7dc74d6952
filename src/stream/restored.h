/*
 * restored.h
 *	  The streams that a restore has brought, and that are yet to start.
 *
 * A restore brings a stream's pieces (dump_format.h) before, among or after the rows of its
 * tables, and may do so before capture can run.  So the pieces are kept in the private table
 * _restored_pieces, and the stream has no progress until restored_start.c has started it.
 * Meanwhile its readers wait, and so do the writers of its tables (write_gate.c).
 *
 * Whoever changes a stream's pieces holds LOCK_TO_REFRESH on it, or is dropping or replacing it.
 */
#ifndef DT_STREAM_RESTORED_H
#define DT_STREAM_RESTORED_H

#include "stream/dump_format.h"
#include "stream/progress.h"
#include "stream/saved.h"

/* A stored piece, without its changes. */
typedef struct RestoredPiece
{
	Oid relid; /* the stream */
	int64 number;
	PieceKind kind;
	Oid loader;	  /* the role that inserted it */
	List *fields; /* C strings; NIL for a piece that has changes */
} RestoredPiece;

/* Store a piece.  "changes" is NULL unless it has changes. */
extern void restored_add_piece(const RestoredPiece *piece, const BatchBuilder *changes);

/* A stream's RestoredPieces in order, as a snapshot or, with NULL, the latest one sees them. */
extern List *restored_pieces(Oid stream, Snapshot snapshot);

/* The stream's last piece so far, or NULL if it has none. */
extern RestoredPiece *restored_last_piece(Oid stream);

/* The types with which a piece's changes were stored. */
extern TupleDesc restored_describe_piece(const RestoredPiece *piece, Snapshot snapshot);

/* Call "visit" for each change of a piece.  Raises an error unless it has the types of "desc". */
extern void restored_read_piece(const RestoredPiece *piece, TupleDesc desc, Snapshot snapshot, ChangeVisitor visit, void *arg);

/*
 * The table that a PIECE_ROOT names, or InvalidOid if there is none.  Anyone can write the
 * pieces of a stream of their own, so the table counts only if the stream's owner or the
 * piece's loader may read and track it.
 */
extern Oid restored_find_root(const RestoredPiece *piece);

/* The OIDs of the streams that have pieces. */
extern List *restored_streams(void);

/* Have all of the stream's pieces come? */
extern bool restored_is_waiting(Oid stream);
extern bool restored_any_is_waiting(void);

/* Has the scheduler taken a waiting stream's snapshot, in a transaction that is still open? */
extern bool restored_any_is_starting(void);

extern void restored_forget(Oid stream);

/* Delete the stream's pieces, and mark it as stale. */
extern void restored_give_up(Oid stream, const char *reason);

/*
 * For each waiting stream whose tables must not be written yet, a StreamProgress that has
 * only those roots.
 */
extern List *restored_unprotected_streams(void);

/* Is the table a root of one of those streams? */
extern bool restored_needs_table(Oid relid);

/*
 * If the stream is waiting, wait until it has started or become stale.  Raises an error
 * if that does not come about.
 */
extern void restored_await_start(Oid stream);

/*
 * A session that waits for a stream to start says so with a lock, which it holds only while it
 * waits.  Such a session has not written the stream's tables, though it may have locked them.
 */
extern void restored_begin_waiting(void);
extern void restored_end_waiting(void);
extern bool restored_is_awaited(void);

/* Wait for the end of every other transaction that may have written one of these tables. */
extern void restored_await_writers(List *relids);

/* Let the writers of the stream's tables go on, until this transaction ends: it has taken the stream's snapshot. */
extern void restored_admit_writers(Oid stream);

#endif
