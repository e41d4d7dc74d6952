/*
 * progress.c
 *	  What is stored about each stream, other than its declaration and its offsets.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "catalog/locks.h"
#include "catalog/private_table.h"
#include "refresh/inputs.h"
#include "source/partitions.h"
#include "stream/gap.h"
#include "stream/former_oids.h"
#include "stream/progress.h"
#include "stream/saved.h"
#include "stream/sequence.h"

/* The columns of _streams. */
enum
{
	PROGRESS_RELID,
	PROGRESS_EPOCH,
	PROGRESS_FINGERPRINT,
	PROGRESS_ROOTS,
	PROGRESS_ONLY_ROOTS,
	PROGRESS_COLUMNS,
	PROGRESS_INSERTS_ONLY,
	PROGRESS_RETENTION,
	PROGRESS_CREATOR,
	PROGRESS_CREATOR_COMMAND,
	PROGRESS_CONSUMER,
	PROGRESS_INITIAL,
	PROGRESS_RENEWED_AT
};

/* The columns of _stream_gaps. */
enum
{
	GAP_RELID,
	GAP_REASON
};

static List *
unpack_oids(Datum stored)
{
	const oidvector *vector = (oidvector *) PG_DETOAST_DATUM(stored);
	List *oids = NIL;

	for (int i = 0; i < vector->dim1; i++)
		oids = lappend_oid(oids, vector->values[i]);
	return oids;
}

static Datum
pack_oids(List *oids)
{
	oidvector *vector = buildoidvector(NULL, list_length(oids));
	ListCell *cell;

	foreach(cell, oids)
		vector->values[foreach_current_index(cell)] = lfirst_oid(cell);
	return PointerGetDatum(vector);
}

/* A list with the progress of one stream, or of all streams for InvalidOid. */
static List *
read_rows(Oid relid, Snapshot snapshot)
{
	PrivateScan *scan = private_table_scan(PRIVATE_STREAMS, relid);
	const Datum *values = scan->row.values;
	List *all = NIL;

	scan->snapshot = snapshot;
	while (private_table_next(scan))
	{
		StreamProgress *progress = palloc(sizeof(StreamProgress));

		progress->relid = DatumGetObjectId(values[PROGRESS_RELID]);
		progress->epoch = DatumGetUInt64(values[PROGRESS_EPOCH]);
		progress->fingerprint = DatumGetUInt64(values[PROGRESS_FINGERPRINT]);
		progress->roots = unpack_oids(values[PROGRESS_ROOTS]);
		progress->only_roots = unpack_oids(values[PROGRESS_ONLY_ROOTS]);
		progress->columns = stringToNode(private_table_get_text(&scan->row, PROGRESS_COLUMNS));
		progress->inserts_only = DatumGetBool(values[PROGRESS_INSERTS_ONLY]);
		progress->retention = DatumGetInt64(values[PROGRESS_RETENTION]);
		progress->creator = DatumGetUInt64(values[PROGRESS_CREATOR]);
		progress->creator_command = DatumGetCommandId(values[PROGRESS_CREATOR_COMMAND]);
		progress->consumer = DatumGetUInt64(values[PROGRESS_CONSUMER]);
		progress->initial = DatumGetBool(values[PROGRESS_INITIAL]);
		progress->renewed_at = DatumGetTimestampTz(values[PROGRESS_RENEWED_AT]);
		all = lappend(all, progress);
	}
	private_table_end(scan);
	return all;
}

StreamProgress *
progress_read(Oid relid)
{
	return progress_read_under(relid, NULL);
}

StreamProgress *
progress_read_under(Oid relid, Snapshot snapshot)
{
	List *found = read_rows(relid, snapshot);

	return found != NIL ? linitial(found) : NULL;
}

List *
progress_read_all(void)
{
	return read_rows(InvalidOid, NULL);
}

void
progress_write(const StreamProgress *progress)
{
	PrivateRow row = {0};

	Assert(lock_is_held(progress->relid, LOCK_TO_REFRESH) || progress->creator == U64FromFullTransactionId(GetTopFullTransactionIdIfAny()));

	row.values[PROGRESS_RELID] = ObjectIdGetDatum(progress->relid);
	row.values[PROGRESS_EPOCH] = UInt64GetDatum(progress->epoch);
	row.values[PROGRESS_FINGERPRINT] = UInt64GetDatum(progress->fingerprint);
	row.values[PROGRESS_ROOTS] = pack_oids(progress->roots);
	row.values[PROGRESS_ONLY_ROOTS] = pack_oids(progress->only_roots);
	private_table_set_text(&row, PROGRESS_COLUMNS, nodeToString(progress->columns));
	row.values[PROGRESS_INSERTS_ONLY] = BoolGetDatum(progress->inserts_only);
	row.values[PROGRESS_RETENTION] = Int64GetDatum(progress->retention);
	row.values[PROGRESS_CREATOR] = UInt64GetDatum(progress->creator);
	row.values[PROGRESS_CREATOR_COMMAND] = CommandIdGetDatum(progress->creator_command);
	row.values[PROGRESS_CONSUMER] = UInt64GetDatum(progress->consumer);
	row.values[PROGRESS_INITIAL] = BoolGetDatum(progress->initial);
	row.values[PROGRESS_RENEWED_AT] = TimestampTzGetDatum(progress->renewed_at);
	private_table_put(PRIVATE_STREAMS, &row);
}

Oid
progress_sole_root(const StreamProgress *progress)
{
	List *all = list_concat_copy(progress->roots, progress->only_roots);

	return list_length(all) == 1 ? linitial_oid(all) : InvalidOid;
}

List *
progress_partitions(const StreamProgress *progress, LOCKMODE lock)
{
	List *partitions = NIL;
	ListCell *cell;

	foreach(cell, progress->roots)
		partitions = list_concat(partitions, partitions_of(lfirst_oid(cell), true, lock));
	foreach(cell, progress->only_roots)
		partitions = list_concat(partitions, partitions_of(lfirst_oid(cell), false, lock));
	list_sort(partitions, list_oid_cmp);
	list_deduplicate_oid(partitions);
	return partitions;
}

bool
progress_needs_deletes(const StreamProgress *progress)
{
	return !progress->inserts_only || progress->initial;
}

bool
progress_reads_under(const StreamProgress *progress, List *relids)
{
	return list_length(list_difference_oid(progress->roots, relids)) < list_length(progress->roots);
}

bool
progress_has_partition(const StreamProgress *progress, Oid relid, List *ancestors)
{
	return list_member_oid(progress->roots, relid) || list_member_oid(progress->only_roots, relid) ||
		   progress_reads_under(progress, ancestors);
}

void
progress_mark_stale(Oid relid, const char *reason)
{
	PrivateRow row = {0};

	if (progress_stale_reason(relid) != NULL)
		return;
	row.values[GAP_RELID] = ObjectIdGetDatum(relid);
	private_table_set_text(&row, GAP_REASON, reason);
	private_table_insert(PRIVATE_STREAM_GAPS, &row);
}

char *
progress_stale_reason(Oid relid)
{
	PrivateScan *scan = private_table_scan(PRIVATE_STREAM_GAPS, relid);
	char *reason = private_table_next(scan) ? private_table_get_text(&scan->row, GAP_REASON) : NULL;

	private_table_end(scan);
	return reason;
}

void
progress_release_offsets(Oid relid)
{
	ListCell *cell;

	Assert(lock_is_held(relid, LOCK_TO_REFRESH));

	foreach(cell, offset_read_all(relid))
		inputs_delete_offset(relid, ((LogOffset *) lfirst(cell))->source);
}

void
progress_forget(Oid relid)
{
	progress_release_offsets(relid);
	saved_delete_all(relid);
	gap_forget(relid);
	if (private_table_exists(PRIVATE_STREAM_COMPACTIONS))
		private_table_delete_all(PRIVATE_STREAM_COMPACTIONS, relid);
	stream_sequence_forget(relid);
	former_oids_forget(relid);
	private_table_delete_all(PRIVATE_STREAMS, relid);
	private_table_delete_all(PRIVATE_STREAM_GAPS, relid);
}
