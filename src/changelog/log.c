/*
 * log.c
 *	  The change log: append to it, read a range of it, trim it.
 *
 * It is read under the latest snapshot, because the changes that a snapshot
 * covers reach the log only after that snapshot was taken.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "executor/tuptable.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/private_table.h"
#include "changelog/log.h"

enum
{
	LOG_SOURCE,
	LOG_BATCH,
	LOG_RUNS,
	LOG_CHANGES,
	LOG_LOGGED_AT
};

struct LogReader
{
	const LogOffset *from;
	const LogOffset *to;
	int ncolumns;
	const AttrNumber *columns;
	const Oid *types;
	int last_column;

	PrivateScan *scan;
	MemoryContext batch_context;
	BatchCursor cursor;
	const BatchRun *run;
	int runs_left;		 /* counting the current one */
	uint32 changes_left; /* in the current one */

	TupleTableSlot *slot; /* NULL until the batch's first row is unpacked */
	LogChange change;
};

void
changelog_append(Oid source, int64 batch, Datum runs, Datum changes)
{
	PrivateRow row = {0};

	row.values[LOG_SOURCE] = ObjectIdGetDatum(source);
	row.values[LOG_BATCH] = Int64GetDatum(batch);
	row.values[LOG_RUNS] = runs;
	row.values[LOG_CHANGES] = changes;
	row.values[LOG_LOGGED_AT] = TimestampTzGetDatum(GetCurrentTimestamp());
	private_table_insert(PRIVATE_LOG, &row);
}

static bool
in_range(const LogOffset *from, const LogOffset *to, uint64 xid, XLogRecPtr lsn)
{
	return to->cut == NULL || (cut_covers(to->cut, xid, lsn) && !cut_covers(from->cut, xid, lsn));
}

static bool
is_past_departure(const LogOffset *offset, XLogRecPtr lsn)
{
	return offset->departure != NULL && lsn >= offset->departure->lsn;
}

/* Only the transaction that made the departure can have changes on both sides of it. */
static bool
is_wholly_past_departure(const LogOffset *offset, const BatchRun *run)
{
	return is_past_departure(offset, run->last_lsn) && run->xid != offset->departure->xid;
}

static PrivateScan *
scan_range(const LogOffset *from, const LogOffset *to)
{
	PrivateScan *scan = private_table_scan(PRIVATE_LOG, to->source);

	scan->snapshot = to->log_snapshot;
	private_table_scan_from(scan, from != NULL ? from->batch : 0);
	return scan;
}

static int64
batch_number(const PrivateScan *scan)
{
	return DatumGetInt64(scan->row.values[LOG_BATCH]);
}

static int64
batch_size(const PrivateScan *scan)
{
	return (int64) (toast_datum_size(scan->row.values[LOG_RUNS]) + toast_datum_size(scan->row.values[LOG_CHANGES]));
}

static bool
next_batch(PrivateScan *scan, const LogOffset *to)
{
	return private_table_next(scan) && (to->cut != NULL || batch_number(scan) < to->batch);
}

static void
survey_events(LogSummary *survey, const BatchRun *run, const LogOffset *to)
{
	if (run->truncated && !is_past_departure(to, run->last_event_lsn))
		survey->truncators = lappend_oid(survey->truncators, (TransactionId) run->xid);
	survey->lost |= run->lost;
}

static void
survey_run(LogSummary *survey, const BatchRun *run, const LogOffset *from, const LogOffset *to)
{
	if (is_wholly_past_departure(to, run))
		return;
	if (to->cut != NULL && !cut_covers(to->cut, run->xid, run->last_lsn))
		survey->more_follows = true;
	else if (from != NULL && in_range(from, to, run->xid, run->last_lsn))
	{
		survey->changes += run->changes;
		if (in_range(from, to, run->xid, run->last_event_lsn))
			survey_events(survey, run, to);
	}
}

LogSummary
changelog_summarize(const LogOffset *from, LogOffset *to)
{
	LogSummary survey = {0};
	MemoryContext context;
	PrivateScan *scan;
	int64 batches = 0;

	if (to->cut == NULL && (from == NULL || from->batch == to->batch))
		return survey;
	if (to->cut != NULL)
		to->batch = from != NULL ? from->batch : 0;

	context = AllocSetContextCreate(CurrentMemoryContext, "change log survey", ALLOCSET_DEFAULT_SIZES);
	for (scan = scan_range(from, to); next_batch(scan, to); batches++)
	{
		MemoryContext caller = MemoryContextSwitchTo(context);
		int nruns;
		const BatchRun *runs = batch_unpack_runs(scan->row.values[LOG_RUNS], &nruns);

		MemoryContextSwitchTo(caller);
		if (runs == NULL && from != NULL)
			survey.lost = survey.unreadable = true;
		for (int i = 0; runs != NULL && i < nruns; i++)
			survey_run(&survey, &runs[i], from, to);
		if (to->cut != NULL && !survey.more_follows)
			to->batch = batch_number(scan) + 1;
		MemoryContextReset(context);
	}
	private_table_end(scan);
	MemoryContextDelete(context);

	if (to->cut == NULL && batches != to->batch - from->batch)
		survey.lost = true;
	return survey;
}

LogSummary
changelog_backlog(const LogOffset *from, int64 enough)
{
	PrivateScan *scan = scan_range(from, from);
	LogSummary survey = {0};

	while (survey.changes < enough && private_table_next(scan))
	{
		int nruns;
		MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "change log backlog", ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(context);
		const BatchRun *runs = batch_unpack_runs(scan->row.values[LOG_RUNS], &nruns);

		MemoryContextSwitchTo(caller);
		if (runs == NULL)
			survey.lost = survey.unreadable = true;
		for (int i = 0; runs != NULL && i < nruns; i++)
		{
			const BatchRun *run = &runs[i];

			if (is_wholly_past_departure(from, run) || (from->cut != NULL && cut_covers(from->cut, run->xid, run->last_lsn)))
				continue;
			survey.changes += run->changes;
			if (from->cut == NULL || !cut_covers(from->cut, run->xid, run->last_event_lsn))
				survey_events(&survey, run, from);
		}
		MemoryContextDelete(context);
	}
	private_table_end(scan);
	return survey;
}

static int64
count_uncovered(const PrivateScan *scan, const Cut *cut)
{
	int nruns;
	const BatchRun *runs = batch_unpack_runs(scan->row.values[LOG_RUNS], &nruns);
	int64 changes = 0;

	for (int i = 0; i < nruns; i++)
		if (cut == NULL || !cut_covers(cut, runs[i].xid, runs[i].last_lsn))
			changes += runs[i].changes;
	return changes;
}

bool
changelog_measure(const LogOffset *from, LogSize *weight, int limit)
{
	PrivateScan *scan = private_table_scan(PRIVATE_LOG, from->source);

	private_table_scan_from(scan, Max(from->batch, weight->next_batch));
	for (; limit > 0 && private_table_next(scan); limit--)
	{
		if (weight->oldest == 0)
			weight->oldest = DatumGetTimestampTz(scan->row.values[LOG_LOGGED_AT]);
		weight->changes += count_uncovered(scan, from->cut);
		weight->bytes += batch_size(scan);
		weight->next_batch = batch_number(scan) + 1;
	}
	private_table_end(scan);
	return limit > 0;
}

bool
changelog_skip(LogOffset *offset, const Cut *now, int limit)
{
	PrivateScan *scan = scan_range(offset, offset);

	/* A commit can be logged before it is visible, and a rebuild would then miss it. */
	for (; limit > 0 && private_table_next(scan) && (offset->cut == NULL || count_uncovered(scan, now) == 0); limit--)
		offset->batch = batch_number(scan) + 1;
	private_table_end(scan);
	return limit > 0;
}

LogReader *
changelog_open(const LogOffset *from, const LogOffset *to, int ncolumns, const AttrNumber *columns, const Oid *types)
{
	LogReader *reader = palloc0(sizeof(LogReader));

	*reader = (LogReader){from, to, ncolumns, columns, types};
	for (int i = 0; i < ncolumns; i++)
		reader->last_column = Max(reader->last_column, columns[i]);
	reader->scan = scan_range(from, to);
	reader->batch_context = AllocSetContextCreate(CurrentMemoryContext, "change log batch", ALLOCSET_DEFAULT_SIZES);
	reader->change.old_values = palloc(ncolumns * sizeof(Datum));
	reader->change.old_nulls = palloc(ncolumns * sizeof(bool));
	reader->change.new_values = palloc(ncolumns * sizeof(Datum));
	reader->change.new_nulls = palloc(ncolumns * sizeof(bool));
	return reader;
}

static bool
has_run_in_range(const LogReader *reader)
{
	for (int i = 0; i < reader->runs_left; i++)
		if (in_range(reader->from, reader->to, reader->run[i].xid, reader->run[i].last_lsn))
			return true;
	return false;
}

/* Unpack the next batch that has anything in range. */
static bool
load_batch(LogReader *reader)
{
	bool loaded = false;

	while (!loaded && next_batch(reader->scan, reader->to))
	{
		MemoryContext caller = MemoryContextSwitchTo(reader->batch_context);

		MemoryContextReset(reader->batch_context);
		reader->slot = NULL;
		reader->run = batch_unpack_runs(reader->scan->row.values[LOG_RUNS], &reader->runs_left);
		loaded = has_run_in_range(reader);
		if (loaded)
		{
			batch_open(&reader->cursor, reader->scan->row.values[LOG_CHANGES]);
			reader->changes_left = reader->run->changes;
		}
		MemoryContextSwitchTo(caller);
	}
	return loaded;
}

static bool
next_packed(LogReader *reader, PackedChange *packed)
{
	if (reader->changes_left == 0)
	{
		if (--reader->runs_left > 0)
			reader->changes_left = (++reader->run)->changes;
		else if (!load_batch(reader))
			return false;
	}
	reader->changes_left--;
	batch_next(&reader->cursor, packed);
	return true;
}

static void
make_slot(LogReader *reader)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->batch_context);
	TupleDesc desc = reader->cursor.desc;

	for (int i = 0; i < reader->ncolumns; i++)
	{
		AttrNumber column = reader->columns[i];

		if (column > desc->natts || TupleDescAttr(desc, column - 1)->atttypid != reader->types[i])
			ereport(ERROR,
					(errcode(ERRCODE_DATA_CORRUPTED),
					 errmsg("a column was added or changed its type after its table's changes were logged")));
	}
	reader->slot = MakeSingleTupleTableSlot(desc, &TTSOpsHeapTuple);
	MemoryContextSwitchTo(caller);
}

static void
unpack_row(LogReader *reader, HeapTuple row, Datum *values, bool *nulls)
{
	if (reader->slot == NULL)
		make_slot(reader);
	ExecStoreHeapTuple(row, reader->slot, false);
	slot_getsomeattrs(reader->slot, reader->last_column);
	for (int i = 0; i < reader->ncolumns; i++)
	{
		values[i] = reader->slot->tts_values[reader->columns[i] - 1];
		nulls[i] = reader->slot->tts_isnull[reader->columns[i] - 1];
	}
}

/* A value that was merely stored differently counts as changed, harmlessly. */
static bool
changes_a_column(const LogReader *reader)
{
	const LogChange *change = &reader->change;

	for (int i = 0; i < reader->ncolumns; i++)
	{
		Form_pg_attribute column = TupleDescAttr(reader->cursor.desc, reader->columns[i] - 1);

		if (change->old_nulls[i] != change->new_nulls[i] ||
			(!change->old_nulls[i] &&
			 !datumIsEqual(change->old_values[i], change->new_values[i], column->attbyval, column->attlen)))
			return true;
	}
	return false;
}

const LogChange *
changelog_next(LogReader *reader)
{
	LogChange *change = &reader->change;
	PackedChange packed;

	while (next_packed(reader, &packed))
	{
		if (!in_range(reader->from, reader->to, reader->run->xid, packed.lsn) || is_past_departure(reader->to, packed.lsn))
			continue;
		change->kind = packed.kind == CHANGE_MOVED_IN ? CHANGE_INSERT : packed.kind;
		change->moved_from = packed.kind == CHANGE_MOVED_IN ? *(const Oid *) packed.old_row.t_data : InvalidOid;
		change->xid = reader->run->xid;
		change->lsn = packed.lsn;
		if (packed.old_row.t_len > 0 && packed.kind != CHANGE_MOVED_IN)
			unpack_row(reader, &packed.old_row, change->old_values, change->old_nulls);
		if (packed.new_row.t_len > 0)
			unpack_row(reader, &packed.new_row, change->new_values, change->new_nulls);
		if (packed.kind != CHANGE_UPDATE || changes_a_column(reader))
			return change;
	}
	return NULL;
}

void
changelog_close(LogReader *reader)
{
	private_table_end(reader->scan);
	MemoryContextDelete(reader->batch_context);
}

bool
changelog_trim(Oid source, int64 before, int limit)
{
	PrivateScan *scan = private_table_scan(PRIVATE_LOG, source);

	for (; limit > 0 && private_table_next(scan) && batch_number(scan) < before; limit--)
		private_table_delete(scan);
	private_table_end(scan);
	return limit > 0;
}

bool
changelog_has_batch_before(Oid source, int64 before)
{
	PrivateScan *scan = private_table_scan(PRIVATE_LOG, source);
	bool found = private_table_next(scan) && batch_number(scan) < before;

	private_table_end(scan);
	return found;
}

LogUsage
changelog_usage(Oid source)
{
	PrivateScan *scan = private_table_scan(PRIVATE_LOG, source);
	LogUsage usage = {0};

	for (; private_table_next(scan); usage.batches++)
	{
		int nruns;
		const BatchRun *runs = batch_unpack_runs(scan->row.values[LOG_RUNS], &nruns);

		for (int i = 0; i < nruns; i++)
			usage.changes += runs[i].changes;
		usage.bytes += batch_size(scan);
	}
	private_table_end(scan);
	return usage;
}
