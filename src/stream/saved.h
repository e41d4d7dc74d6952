/*
 * saved.h
 *	  The changes that a stream keeps for itself, outside the change log.
 *
 * A stream shows its "saved changes" and then the range from its offsets.  Consuming deletes
 * the saved changes in the transaction that moves the offsets.  save.h turns a range into
 * saved changes, and start.h starts the offsets anew behind them.
 *
 * The saved changes lie in the private table _saved_changes, in batches like those of the log.
 * They are divided into "parts", each of which keeps the order in which it was written.
 *
 * Read the saved changes and the offsets under one snapshot; NULL stands for the latest.
 * Whoever writes holds LOCK_TO_REFRESH on the stream, or is creating it.  Nothing here plans
 * a view or runs a user's code.  Until the extension is updated from 0.1.0, nothing is saved.
 */
#ifndef DT_STREAM_SAVED_H
#define DT_STREAM_SAVED_H

#include "changelog/log.h"
#include "stream/source.h"

/* The parts other than those of roots.  These numbers are stored, so they must not change. */
typedef enum SavedPart
{
	SAVED_STAMP = 0,   /* has no change: see saved_stamp() */
	SAVED_INITIAL = 1, /* the initial rows, as inserts with the stream's columns */
	SAVED_ROW_IDS = 2, /* what row_ids_save() wrote about the finished rows */
	SAVED_FINISHED = 3 /* changes with the stream's columns, to which its view has been applied */
} SavedPart;

/* How much a stream has saved. */
typedef struct SavedSize
{
	int64 finished;	  /* the changes in SAVED_FINISHED */
	int64 of_roots;	  /* the changes of roots */
	int64 bytes;	  /* of all parts */
	int64 batches;	  /* likewise */
	bool has_initial; /* the initial rows are saved, though there may be none */
} SavedSize;

typedef struct SavedWriter SavedWriter;

typedef void (*ChangeVisitor)(const LogChange *change, void *arg);

/*
 * Fill "values" and "nulls" with the new form of a saved row.  It runs in a memory context
 * that is reset after each change.
 */
typedef void (*RowConverter)(const Datum *old_values, const bool *old_nulls, Datum *values, bool *nulls, void *arg);

/* Begin to append to a part.  The changes have the columns of "desc". */
extern SavedWriter *saved_begin(Oid stream, SavedPart part, TupleDesc desc);

/*
 * Begin to append changes of a root, as range_read() gives them.  They have the columns
 * root->columns, which may be more than the stream reads.
 */
extern SavedWriter *saved_begin_root(Oid stream, const StreamRoot *root);

/* Append an insert, an update or a delete.  This is a ChangeVisitor, whose "arg" is the SavedWriter. */
extern void saved_add(const LogChange *change, void *writer);

/* Append an insert for each copy that the set adds, and a delete for each that it removes. */
extern void saved_add_rows(SavedWriter *writer, RowSet *rows);

/* Store the last batch, and free the writer. */
extern void saved_end(SavedWriter *writer);

/* Call "visit" for each change of a part, which must have been saved with the types of "desc". */
extern void saved_read(Oid stream, SavedPart part, TupleDesc desc, Snapshot snapshot, ChangeVisitor visit, void *arg);

/* Call "visit" for each saved change of a root, with the columns root->columns. */
extern void saved_read_root(Oid stream, const StreamRoot *root, Snapshot snapshot, ChangeVisitor visit, void *arg);

extern SavedSize saved_measure(Oid stream, Snapshot snapshot);

/* Is a finished row or a change of a root saved?  Unlike saved_measure(), this reads one batch at most. */
extern bool saved_has_changes(Oid stream, Snapshot snapshot);

/* Is nothing saved, not even initial rows? */
extern bool saved_is_empty(Oid stream);

/*
 * Convert the initial and the finished rows from the columns of "from" to those of "to".  The
 * two sides of a keyless update stay paired.  No change of a root may be saved, as is so after
 * stream_save_until().
 */
extern void saved_rewrite(Oid stream, TupleDesc from, TupleDesc to, RowConverter convert, void *arg);

extern void saved_delete_part(Oid stream, SavedPart part);
extern void saved_delete_root(Oid stream, const StreamRoot *root);

/* Delete the finished rows, their IDs and the changes of roots.  The initial rows stay. */
extern void saved_delete_changes(Oid stream);

/* Delete just the changes of roots. */
extern void saved_delete_roots(Oid stream);

/*
 * For an append-only stream that needs no changes undone for its initial rows: delete the changes
 * of roots, unless one of them is a new row.
 */
extern void saved_delete_unshown(Oid stream);

/* Delete every part, for a stream that is dropped, replaced or stale. */
extern void saved_delete_all(Oid stream);

/*
 * A number that saved_renew_stamp() changes.  A range that was opened under another stamp
 * must not be consumed, since the saved changes may reach past its end.
 */
extern int64 saved_stamp(Oid stream, Snapshot snapshot);
extern void saved_renew_stamp(Oid stream);

#endif
