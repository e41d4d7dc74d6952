/*
 * sequence.c
 *	  The last metadata$sequence that was consumed from each stream with every_change.
 */
#include "postgres.h"

#include "catalog/private_table.h"
#include "stream/sequence.h"

/* The columns of _stream_sequences. */
enum
{
	SEQUENCE_RELID,
	SEQUENCE_LAST
};

int64
stream_sequence_read(Oid stream, Snapshot snapshot)
{
	PrivateScan *scan = private_table_scan(PRIVATE_STREAM_SEQUENCES, stream);
	int64 last;

	scan->snapshot = snapshot;
	last = private_table_exists(PRIVATE_STREAM_SEQUENCES) && private_table_next(scan) ? DatumGetInt64(scan->row.values[SEQUENCE_LAST]) : 0;
	private_table_end(scan);
	return last;
}

void
stream_sequence_write(Oid stream, int64 last)
{
	PrivateRow row = {0};

	row.values[SEQUENCE_RELID] = ObjectIdGetDatum(stream);
	row.values[SEQUENCE_LAST] = Int64GetDatum(last);
	private_table_put(PRIVATE_STREAM_SEQUENCES, &row);
}

void
stream_sequence_forget(Oid stream)
{
	if (private_table_exists(PRIVATE_STREAM_SEQUENCES))
		private_table_delete_all(PRIVATE_STREAM_SEQUENCES, stream);
}
