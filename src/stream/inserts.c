/*
 * inserts.c
 *	  Find out whether the log has a row for an append-only stream.
 *
 * Only a batch's changes tell their kinds, and the scheduler asks many times a second.  So each
 * process remembers how far it has searched behind each offset, and reads no batch twice.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/hsearch.h"

#include "changelog/log.h"
#include "compat.h"
#include "stream/inserts.h"

/* Nothing deletes the entries of dropped streams and partitions, so all are forgotten at this many. */
#define MAX_SEARCHED_LOGS 100000

typedef struct SearchedLogKey
{
	Oid stream;
	Oid source;
	XLogRecPtr detached_at; /* 0 for an ordinary offset */
} SearchedLogKey;

typedef struct SearchedLog
{
	SearchedLogKey key;
	uint64 digest;	  /* of the offset; the entry is void once that changes */
	int64 next_batch; /* no earlier batch has a row */
} SearchedLog;

/* The argument of may_show(). */
typedef struct MoveFilter
{
	bool has_sole_root;
	List *offsets;
} MoveFilter;

static HTAB *searched_logs;

/* The first batch that is yet to be searched behind an offset, for the caller to advance. */
static int64 *
resume_at(Oid stream, const LogOffset *offset)
{
	HASHCTL control = {.keysize = sizeof(SearchedLogKey), .entrysize = sizeof(SearchedLog)};
	SearchedLogKey key = {stream, offset->source, offset->detached != NULL ? offset->detached->lsn : InvalidXLogRecPtr};
	uint64 digest = hash_bytes_extended((const unsigned char *) offset->cut, (int) VARSIZE(offset->cut), offset->epoch + offset->batch);
	SearchedLog *entry;
	bool found;

	if (searched_logs != NULL && hash_get_num_entries(searched_logs) >= MAX_SEARCHED_LOGS)
	{
		hash_destroy(searched_logs);
		searched_logs = NULL;
	}
	if (searched_logs == NULL)
		searched_logs = hash_create("searched logs", 16, &control, HASH_ELEM | HASH_BLOBS);
	entry = hash_search(searched_logs, &key, HASH_ENTER, &found);

	/* A stream's DDL log is not written in the order of its batches. */
	if (!found || entry->digest != digest || offset->source == stream)
		*entry = (SearchedLog){key, digest, offset->batch};
	return &entry->next_batch;
}

/* False only for a row whose delete from another partition is among the stream's changes too. */
static bool
may_show(const LogChange *insert, void *arg)
{
	const MoveFilter *filter = arg;
	ListCell *cell;

	if (!OidIsValid(insert->moved_from) || !filter->has_sole_root)
		return true;
	foreach(cell, filter->offsets)
	{
		const LogOffset *origin = lfirst(cell);

		if (origin->source == insert->moved_from && origin->detached == NULL)
			return cut_covers(origin->cut, insert->xid, insert->moved_lsn);
	}
	return true;
}

RowSearch
inserts_search(const StreamProgress *progress, List *offsets, int limit)
{
	MoveFilter filter = {OidIsValid(progress_sole_root(progress)), offsets};
	ListCell *cell;

	Assert(progress->inserts_only);

	foreach(cell, offsets)
	{
		const LogOffset *offset = lfirst(cell);

		if (offset->cut == NULL || changelog_find_insert(offset, resume_at(progress->relid, offset), &limit, may_show, &filter))
			return ROW_POSSIBLE;
		if (limit == 0)
			return ROW_UNFINISHED;
	}
	return ROW_NONE;
}
