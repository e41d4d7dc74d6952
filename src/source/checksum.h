/*
 * checksum.h
 *	  Checksums that show whether the log has every change of a stream's tables.
 *
 * A stream has a checksum for each of its partitions that capture decodes.  It is the sum of
 * the hashes of the partition's rows at some cut.  Adding the logged changes that the cut
 * does not cover must give the sum over the table as it is now.
 *
 * Consumers never touch a checksum.  It takes in the changes that are about to be trimmed
 * from the log, under LOCK_TO_TRIM on the partition.  All other writing is done under
 * LOCK_TO_FOLLOW.
 */
#ifndef DT_SOURCE_CHECKSUM_H
#define DT_SOURCE_CHECKSUM_H

#include "executor/tuptable.h"

#include "changelog/offset.h"

typedef enum ChecksumVerdict
{
	CHECKSUM_AGREES,
	CHECKSUM_DIFFERS,
	CHECKSUM_MISSING
} ChecksumVerdict;

/*
 * Scan a tracked partition, and store the stream's checksum of it in place of any earlier one.
 * "columns" are the partition's attribute numbers for the values to be summed.  The caller
 * holds LOCK_TO_FOLLOW on the partition.  This does nothing until ALTER EXTENSION UPDATE.
 */
extern void checksum_start(Oid stream, Oid partition, List *columns);

/* Delete the stream's checksum of a partition, under the same lock. */
extern void checksum_forget(Oid stream, Oid partition);

/*
 * The end of the WAL when the stream's checksum of the partition was made.  It is invalid if
 * there is none, or if a column in it has since been dropped or given another type.
 */
extern XLogRecPtr checksum_started_at(Oid stream, Oid partition);

/*
 * Compare the checksum and the logged changes with a scan of the partition under "snapshot",
 * of which "cut" was made.  The caller locked the partition before it took that snapshot.
 * The checksum and the log are read under "log_snapshot".
 */
extern ChecksumVerdict checksum_verify(Oid stream, Oid partition, Snapshot snapshot, Snapshot log_snapshot, Cut *cut);

/*
 * Add to a checksum, which must exist, changes that the log lacks.  The caller holds
 * LOCK_TO_FOLLOW.  Each row has all its columns extracted, and a weight of 1 or -1.
 */
typedef struct ChecksumAmendment ChecksumAmendment;

extern ChecksumAmendment *checksum_amend_begin(Oid stream, Oid partition);
extern void checksum_amend_row(ChecksumAmendment *amendment, TupleTableSlot *slot, int weight);
extern void checksum_amend_end(ChecksumAmendment *amendment);

/* How many bytes of changes to trim from a log at once, given that each checksum has to read them. */
extern int64 checksum_trim_allowance(Oid partition);

/*
 * Call before the batches below "before" are trimmed from a log.  Moves its checksums past
 * them, and deletes those that are of no more use.
 */
extern void checksum_before_trim(Oid partition, int64 before);

#endif
