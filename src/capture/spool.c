/*
 * spool.c
 *	  Hold a round's decoded changes until they can be written to the log.
 *
 * An output plugin must not write to tables, and a transaction of any size is decoded at
 * once.  So the changes wait here, already packed into the batches that the log stores.
 * Each table has at most one open batch, in memory.  A batch is closed when it is full or
 * the table's row layout changes, and then goes to a tuplestore, which spills past
 * work_mem.  The batches of one table keep their order.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/rel.h"
#include "utils/tuplestore.h"

#include "capture/spool.h"
#include "capture/status.h"
#include "changelog/log.h"

/* When the open batches together have more bytes than this, all are closed. */
#define MAX_OPEN_BYTES (8 * 1024 * 1024)

/* The columns of a closed batch in the tuplestore. */
enum
{
	SPOOLED_SOURCE,
	SPOOLED_RUNS,
	SPOOLED_CHANGES,
	SPOOLED_COLUMNS
};

typedef struct OpenBatch
{
	Oid relid;
	BatchBuilder contents; /* zeroed while the table has no open batch */
} OpenBatch;

struct Spool
{
	MemoryContext context;
	List *tracked;	 /* sorted OIDs */
	HTAB *open;		 /* an OpenBatch for each table that has had a change */
	Size open_bytes; /* of the changes in the open batches */
	TupleDesc desc;	 /* of the rows in "closed" */
	Tuplestorestate *closed;

	/* The transaction that is being decoded. */
	uint64 xid;
	LogCommit commit;
};

Spool *
spool_create(List *tracked)
{
	Spool *spool = palloc0(sizeof(Spool));
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(OpenBatch), .hcxt = CurrentMemoryContext};

	spool->context = CurrentMemoryContext;
	spool->tracked = tracked;
	spool->open = hash_create("open batches", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	spool->desc = CreateTemplateTupleDesc(SPOOLED_COLUMNS);
	TupleDescInitEntry(spool->desc, SPOOLED_SOURCE + 1, NULL, OIDOID, -1, 0);
	TupleDescInitEntry(spool->desc, SPOOLED_RUNS + 1, NULL, BYTEAOID, -1, 0);
	TupleDescInitEntry(spool->desc, SPOOLED_CHANGES + 1, NULL, BYTEAOID, -1, 0);

	/*
	 * Created here, the tuplestore belongs to the round's resource owner, so its file
	 * outlives the subtransactions in which decoding runs.
	 */
	spool->closed = tuplestore_begin_heap(false, false, work_mem);
	return spool;
}

bool
spool_wants(const Spool *spool, Oid relid)
{
	ListCell key = {.oid_value = relid};

	return spool->tracked != NIL &&
		   bsearch(&key, spool->tracked->elements, spool->tracked->length, sizeof(ListCell), oid_cmp) != NULL;
}

/* Move a table's open batch, if it has one, to the tuplestore. */
static void
close_batch(Spool *spool, OpenBatch *batch)
{
	Datum values[SPOOLED_COLUMNS];
	bool nulls[SPOOLED_COLUMNS] = {0};

	if (batch->contents.changes.data == NULL)
		return;
	values[SPOOLED_SOURCE] = ObjectIdGetDatum(batch->relid);
	values[SPOOLED_RUNS] = PointerGetDatum(batch->contents.runs.data);
	values[SPOOLED_CHANGES] = PointerGetDatum(batch->contents.changes.data);
	tuplestore_putvalues(spool->closed, spool->desc, values, nulls);
	Assert(spool->open_bytes >= (Size) batch->contents.changes.len);
	spool->open_bytes -= batch->contents.changes.len;
	batch_free(&batch->contents);
}

/* Close every open batch.  Returns the OIDs of all tables that have had a change in this spool. */
static List *
close_all_batches(Spool *spool)
{
	HASH_SEQ_STATUS scan;
	OpenBatch *batch;
	List *relids = NIL;

	hash_seq_init(&scan, spool->open);
	while ((batch = hash_seq_search(&scan)) != NULL)
	{
		close_batch(spool, batch);
		relids = lappend_oid(relids, batch->relid);
	}
	return relids;
}

void
spool_begin_transaction(Spool *spool, uint64 xid, LogCommit commit)
{
	spool->xid = xid;
	spool->commit = commit;
}

void
spool_add(Spool *spool, Relation relation, ChangeKind kind, XLogRecPtr lsn, HeapTuple old_row, HeapTuple new_row)
{
	MemoryContext caller = MemoryContextSwitchTo(spool->context);
	TupleDesc desc = RelationGetDescr(relation);
	bool found;
	OpenBatch *batch = hash_search(spool->open, &RelationGetRelid(relation), HASH_ENTER, &found);
	BatchBuilder *contents = &batch->contents;

	if (!found)
		memset(contents, 0, sizeof(*contents));
	else if (contents->changes.data != NULL && !batch_has_layout(contents, desc))
		close_batch(spool, batch);

	spool->open_bytes -= contents->changes.len;
	if (contents->changes.data == NULL)
		batch_begin(contents, desc);
	contents->commit = spool->commit;
	batch_add(contents, kind, spool->xid, lsn, old_row, new_row);
	spool->open_bytes += contents->changes.len;

	if (batch_is_full(contents))
		close_batch(spool, batch);
	else if (spool->open_bytes > MAX_OPEN_BYTES)
		list_free(close_all_batches(spool));
	MemoryContextSwitchTo(caller);
}

List *
spool_write(Spool *spool, int64 *next_batch)
{
	List *relids = close_all_batches(spool);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(spool->desc, &TTSOpsMinimalTuple);

	Assert(spool->open_bytes == 0);

	while (tuplestore_gettupleslot(spool->closed, true, false, slot))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		changelog_append(DatumGetObjectId(slot->tts_values[SPOOLED_SOURCE]), (*next_batch)++,
						 slot->tts_values[SPOOLED_RUNS], slot->tts_values[SPOOLED_CHANGES]);
		capture_heartbeat();
	}
	ExecDropSingleTupleTableSlot(slot);
	tuplestore_end(spool->closed);
	return relids;
}
