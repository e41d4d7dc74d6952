/*
 * sidelog.c
 *	  The changes that decoding does not see, logged for one stream.
 *
 * TRUNCATE decodes without its rows, and a partition that comes or goes decodes
 * as nothing.  A dynamic table just recomputes, but a stream has no copy to
 * compare with.  So the statement itself appends the rows to the change log,
 * under the stream's OID, and the stream has an offset into that as into any
 * table.  The rows have only the columns that the stream reads.
 *
 * Batches are numbered by their writer's transaction ID.  Writers then need no
 * lock, and everything below a snapshot's xmin is known to be covered.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "capture/status.h"
#include "stream/sidelog.h"

#define BATCHES_PER_TRANSACTION_BITS 22

typedef struct Writer
{
	Oid stream;
	TupleDesc desc;
	BatchBuilder batch;
	MemoryContext row_context;
} Writer;

int64
sidelog_resume_at(const Cut *cut)
{
	return (int64) (cut->xmin << BATCHES_PER_TRANSACTION_BITS);
}

static uint64
own_xid(void)
{
	return U64FromFullTransactionId(GetTopFullTransactionId());
}

static int64
next_batch_number(void)
{
	static uint64 last;

	last = Max(last + 1, own_xid() << BATCHES_PER_TRANSACTION_BITS);
	if (last >> BATCHES_PER_TRANSACTION_BITS != own_xid())
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("too many rows to log in one transaction")));
	return (int64) last;
}

/* A partition or child has the same columns, but perhaps not the same numbers. */
static AttrNumber
member_column(Oid member, Oid root, int column)
{
	AttrNumber found = get_attnum(member, get_attname(root, (AttrNumber) column, false));

	if (found <= 0)
		elog(ERROR, "relation %u lacks column %d of relation %u", member, column, root);
	return found;
}

LogReader *
sidelog_open_any(Oid stream, const LogOffset *from, const LogOffset *to, Oid root, List *columns)
{
	AttrNumber *numbers = palloc(list_length(columns) * sizeof(AttrNumber));
	Oid *types = palloc(list_length(columns) * sizeof(Oid));
	ListCell *cell;

	foreach(cell, columns)
	{
		int i = foreach_current_index(cell);

		numbers[i] = (AttrNumber) (to->source == stream ? i + 1 : member_column(to->source, root, lfirst_int(cell)));
		types[i] = get_atttype(root, (AttrNumber) lfirst_int(cell));
	}
	return changelog_open(from, to, list_length(columns), numbers, types);
}

static Writer
writer_begin(const Progress *progress)
{
	Writer writer = {progress->relid, CreateTemplateTupleDesc(list_length(progress->columns))};
	ListCell *cell;

	foreach(cell, progress->columns)
		TupleDescInitEntry(writer.desc, (AttrNumber) (foreach_current_index(cell) + 1), NULL,
						   get_atttype(progress_sole_root(progress), (AttrNumber) lfirst_int(cell)), -1, 0);
	writer.row_context = AllocSetContextCreate(CurrentMemoryContext, "side log row", ALLOCSET_DEFAULT_SIZES);
	return writer;
}

static void
writer_flush(Writer *writer)
{
	if (writer->batch.changes.data == NULL)
		return;
	changelog_append(writer->stream, next_batch_number(), PointerGetDatum(writer->batch.runs.data),
					 PointerGetDatum(writer->batch.changes.data));
	batch_free(&writer->batch);
}

static void
writer_add(Writer *writer, const LogChange *change)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->row_context);
	bool has_old = change->kind == CHANGE_UPDATE || change->kind == CHANGE_DELETE;
	bool has_new = change->kind == CHANGE_UPDATE || change->kind == CHANGE_INSERT;
	HeapTuple old_row = has_old ? batch_form_row(writer->desc, change->old_values, change->old_nulls) : NULL;
	HeapTuple new_row = has_new ? batch_form_row(writer->desc, change->new_values, change->new_nulls) : NULL;

	MemoryContextSwitchTo(caller);
	if ((has_old && old_row == NULL) || (has_new && new_row == NULL))
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("a row is too wide to log")));
	if (writer->batch.changes.data == NULL)
		batch_begin(&writer->batch, writer->desc);
	batch_add(&writer->batch, change->kind, change->xid, change->lsn, old_row, new_row);
	if (batch_is_full(&writer->batch))
		writer_flush(writer);
	MemoryContextReset(writer->row_context);
	CHECK_FOR_INTERRUPTS();
}

static void
writer_end(Writer *writer)
{
	writer_flush(writer);
	MemoryContextDelete(writer->row_context);
}

void
sidelog_add_rows(const Progress *progress, Oid member, ChangeKind kind)
{
	Writer writer = writer_begin(progress);
	Relation table = table_open(member, AccessShareLock);
	TupleTableSlot *slot = table_slot_create(table, NULL);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TableScanDesc scan = table_beginscan(table, snapshot, 0, NULL);
	Datum *values = palloc(writer.desc->natts * sizeof(Datum));
	bool *nulls = palloc(writer.desc->natts * sizeof(bool));
	LogChange change = {kind, own_xid(), capture_wal_end(), values, nulls, values, nulls};
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, progress->columns)
		columns = lappend_int(columns, member_column(member, progress_sole_root(progress), lfirst_int(cell)));
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		foreach(cell, columns)
			values[foreach_current_index(cell)] = slot_getattr(slot, lfirst_int(cell), &nulls[foreach_current_index(cell)]);
		writer_add(&writer, &change);
	}
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(table, NoLock);
	writer_end(&writer);
}

/* The changes keep their transactions, so each snapshot covers the same ones as before. */
void
sidelog_copy_range(const Progress *progress, const LogOffset *from, const LogOffset *to)
{
	Writer writer = writer_begin(progress);
	LogReader *reader = sidelog_open_any(progress->relid, from, to, progress_sole_root(progress), progress->columns);
	const LogChange *change;

	while ((change = changelog_next(reader)) != NULL)
		if (change->kind != CHANGE_TRUNCATE)
			writer_add(&writer, change);
	changelog_close(reader);
	writer_end(&writer);
}

void
sidelog_add_truncation(const Progress *progress)
{
	Writer writer = writer_begin(progress);
	LogChange change = {CHANGE_TRUNCATE, own_xid(), capture_wal_end()};

	writer_add(&writer, &change);
	writer_end(&writer);
}
