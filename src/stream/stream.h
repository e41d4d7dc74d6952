/*
 * stream.h
 *	  The way into this folder, and the two functions that tasks need of streams.
 *
 * A stream is a view that shows how its source has changed since the stream was last
 * consumed.  It is a consumer of the change log, as a dynamic table is, and each read computes
 * its rows from the log and from the changes that it has saved.
 *
 * The files of this folder use these words:
 *
 * - The "source" is the table or view that the stream was created on.
 * - A "root" is a table whose changes the stream needs: the source itself, or each table
 *   that the source's view reads.
 * - A "partition" is a relation that holds rows of a root: a leaf partition, an
 *   inheritance child, or the root itself unless it is partitioned.  Each partition has
 *   its own log, and the stream has an offset into each of those logs.
 * - The "DDL log" is one more log, under the stream's own OID, for the rows that TRUNCATE,
 *   ATTACH and DETACH take away or add (ddl_log.c).
 * - The "range" is what lies between the stream's offsets and a reader's snapshot
 *   (range.c).
 * - "Saved changes" are those that a stream keeps for itself, and shows before the range
 *   (saved.h).
 * - A stream is "stale" once it has lost changes (stale.c).  It cannot rebuild as a
 *   dynamic table does, so every read is then an error.
 *
 * What the user declared is stored in the view and its label (declaration.c).  All else is
 * in the private tables _streams, _stream_gaps (progress.c), _saved_changes and _offsets.
 *
 * A statement that reads a stream goes through these steps:
 *
 * 1. If the statement writes, it will consume the stream, so it takes LOCK_TO_REFRESH on
 *    the stream before the executor starts (reading.c).  A plain reader holds only
 *    AccessShareLock, on the stream, the source and the partitions.
 * 2. The transaction's first such statement waits for capture and fixes the range.  A
 *    consuming statement also stores the range's end as the new offsets, which therefore
 *    commit or roll back with the statement's writes (range.c).
 * 3. The view calls _stream_rows(), which reads the range, cancels opposite changes
 *    (rows.c), and pairs deletes with inserts to mark updates (output.c).  With
 *    every_change, it puts the changes in the order of their commits instead (ordered.c).
 *
 * The other files keep a stream's changes through what happens between two reads:
 *
 * - DDL that adds or removes rows: source_ddl.c.  DDL that changes what the rows are:
 *   migration.c.
 * - A new replication slot, as after a copy, a failover or pg_upgrade: continuity.c, and
 *   write_gate.c for the writes that come before that slot.
 * - A dump and its restore: dump.c, and then restored.c.
 * - A long time without a consumer: compaction.c and retention.c.
 */
#ifndef DT_STREAM_STREAM_H
#define DT_STREAM_STREAM_H

/*
 * Return the OID of the stream with a possibly qualified name, without locking it or
 * checking privileges on it.  With "missing_ok", returns InvalidOid if no relation has the
 * name.  A relation of another kind always raises an error.
 */
extern Oid stream_lookup(const char *name, bool missing_ok);

/*
 * Return false only if reading the stream now would give no row.  A stream that has lost
 * changes, or was dropped, gives true.  This writes nothing, takes no transaction ID and
 * checks no privilege.  It waits for capture before it returns false.
 */
extern bool stream_has_data(Oid stream);

#endif
