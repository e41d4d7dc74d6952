/*
 * ddl_log.c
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

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "capture/status.h"
#include "source/partitions.h"
#include "stream/ddl_log.h"

#define BATCHES_PER_TRANSACTION_BITS 22

typedef struct Writer
{
	Oid stream;
	TupleDesc desc;
	BatchBuilder batch;
	MemoryContext row_context;
} Writer;

/* Logs each row of a member as the same kind of change. */
typedef struct RowLogger
{
	Writer writer;
	List *columns; /* the member's numbers for them */
	LogChange change;
} RowLogger;

int64
ddl_log_resume_at(const Cut *cut)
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

static AttrNumber
member_column(Oid member, const DetachedPartition *departure, Oid root, int column)
{
	AttrNumber found = partitions_column(member, departure, root, column);

	if (found <= 0)
		elog(ERROR, "relation %u lacks column %d of relation %u", member, column, root);
	return found;
}

LogReader *
ddl_log_open_any(Oid stream, const LogOffset *from, const LogOffset *to, Oid root, List *columns)
{
	AttrNumber *numbers = palloc(list_length(columns) * sizeof(AttrNumber));
	Oid *types = palloc(list_length(columns) * sizeof(Oid));
	ListCell *cell;

	foreach(cell, columns)
	{
		int i = foreach_current_index(cell);

		numbers[i] = (AttrNumber) (to->source == stream ? i + 1 : member_column(to->source, to->departure, root, lfirst_int(cell)));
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
	bool has_old = change->kind == CHANGE_DELETE;
	bool has_new = change->kind == CHANGE_INSERT;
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

static bool
log_row(TupleTableSlot *slot, void *arg)
{
	RowLogger *logger = arg;
	ListCell *cell;

	foreach(cell, logger->columns)
	{
		logger->change.new_values[foreach_current_index(cell)] = slot->tts_values[lfirst_int(cell) - 1];
		logger->change.new_nulls[foreach_current_index(cell)] = slot->tts_isnull[lfirst_int(cell) - 1];
	}
	writer_add(&logger->writer, &logger->change);
	return true;
}

void
ddl_log_add_rows(const Progress *progress, Oid member, ChangeKind kind)
{
	Datum *values = palloc(list_length(progress->columns) * sizeof(Datum));
	bool *nulls = palloc(list_length(progress->columns) * sizeof(bool));
	RowLogger logger = {writer_begin(progress), NIL, {kind, own_xid(), capture_wal_end(), values, nulls, values, nulls}};
	ListCell *cell;

	foreach(cell, progress->columns)
		logger.columns = lappend_int(logger.columns, member_column(member, NULL, progress_sole_root(progress), lfirst_int(cell)));
	(void) partitions_scan(member, GetLatestSnapshot(), log_row, &logger);
	writer_end(&logger.writer);
}

void
ddl_log_add_truncation(const Progress *progress)
{
	Writer writer = writer_begin(progress);
	LogChange change = {CHANGE_TRUNCATE, own_xid(), capture_wal_end()};

	writer_add(&writer, &change);
	writer_end(&writer);
}
