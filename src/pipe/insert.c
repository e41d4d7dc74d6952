/*
 * insert.c
 *	  Insert a batch's records, and find those that the target refuses.
 *
 * A clean batch is one statement in one subtransaction.  If a record fails, the error rolls back
 * the good rows before it too.  Committing a subtransaction for each range of good records would
 * overflow the backend's cache of 64 subtransaction IDs, which slows every snapshot on the server.
 * So a subtransaction serves only to find the next bad record.  Its parent then inserts the range
 * before that record again.  Subtransactions that were rolled back leave the cache.
 *
 * That writes the good rows twice, so the commonest faults are taken out first: violations of NOT
 * NULL and CHECK by constraint_precheck.c, and duplicate keys by ON CONFLICT DO NOTHING.
 *
 * An "orphan" is a record that a foreign key has refused.  If the target refers to itself, the
 * missing row may be later in the batch, so orphans are tried again at the end.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "pipe/insert.h"
#include "pipe/constraint_precheck.h"
#include "util/attempt.h"

#define MAX_ROWS_TO_FIND_CYCLES 100000

/*
 * How a range of records is inserted.  Each method is tried when the one before fails to find the
 * bad records.
 */
typedef enum InsertMethod
{
	/* One statement takes all the remaining records. */
	INSERT_TOGETHER,

	/*
	 * One statement for each record.  Foreign keys and AFTER triggers run at the end of a
	 * statement, and otherwise their errors cannot be traced to a record.
	 */
	INSERT_SINGLY,

	/*
	 * Like INSERT_SINGLY, but a range that has passed is inserted again in a subtransaction too.
	 * It may fail the second time, because other sessions write as well.
	 */
	INSERT_SINGLY_GUARDED
} InsertMethod;

/* The state of a search for the bad records of one INSERT. */
typedef struct InsertSearch
{
	BatchInsert *insert;
	InsertMethod method;
	int first; /* insert_range() inserts the records from "first" to "end" - 1 */
	int end;
	int64 inserted; /* rows so far */

	ErrorData *error; /* of the last try_range() that failed, or NULL */
	int failed;		  /* the index of the record that raised that error, or -1 if it cannot be told */
} InsertSearch;

static void
insert_range(void *arg)
{
	InsertSearch *search = arg;
	int64 count = 0;

	if (search->method == INSERT_TOGETHER)
		count = statement_run(search->insert, search->first, search->end);
	else
		for (int i = search->first; i < search->end; i++)
			count += statement_run(search->insert, i, i + 1);
	search->inserted += count;
}

/*
 * Insert the records from "first" to "end" - 1 in a subtransaction.  After an error that a record
 * may have caused, sets search->error and search->failed, and returns false.  Raises any other
 * error.
 */
static bool
try_range(InsertSearch *search, int first, int end)
{
	const BatchInsert *insert = search->insert;
	ErrorData *error;

	search->first = first;
	search->end = end;
	error = attempt_subtransaction(insert_range, search);
	if (error == NULL)
		return true;
	if (!error_is_caused_by_record(error) || (insert->batch->record == NULL && !insert->is_past_rows))
		ReThrowError(error);
	search->error = error;
	search->failed = insert->is_past_rows && search->method == INSERT_TOGETHER ? -1 : insert->next - 1;
	Assert(search->failed == -1 || (search->failed >= first && search->failed < end));
	return false;
}

/*
 * Insert again the records from "first" that came before the failed one.  With
 * INSERT_SINGLY_GUARDED, one of them may fail now, and then becomes search->failed.
 */
static void
insert_up_to_failed(InsertSearch *search, int first)
{
	Assert(first <= search->failed);
	if (search->method != INSERT_SINGLY_GUARDED)
	{
		if (first < search->failed)
			search->inserted += statement_run(search->insert, first, search->failed);
		return;
	}
	while (first < search->failed && !try_range(search, first, search->failed))
		CHECK_FOR_INTERRUPTS();
}

/*
 * Insert all the good records by the current method, and reject the others.  If search->error is
 * set, the whole range has just been tried.  Raises an error if the method cannot tell which
 * record is bad.
 */
static void
insert_around_bad_records(void *arg)
{
	InsertSearch *search = arg;
	const BatchInsert *insert = search->insert;
	bool has_failed = search->error != NULL;

	for (int first = 0; first < insert->nrecords; first = search->failed + 1, has_failed = false)
	{
		if (!has_failed && try_range(search, first, insert->nrecords))
			return;
		if (search->failed < 0)
			ReThrowError(search->error);
		insert_up_to_failed(search, first);
		batch_reject(insert->batch, insert->records[search->failed], search->error);
	}
}

/*
 * Prepare to search again after everything was rolled back.  Rejections are forgotten, as a record
 * may have been refused because of rows that are gone now.
 */
static void
restart_with_next_method(InsertSearch *search)
{
	Assert(search->method < INSERT_SINGLY_GUARDED);
	for (int i = 0; i < search->insert->nrecords; i++)
		search->insert->records[i]->rejection = NULL;
	search->inserted = 0;
	search->error = NULL;
	search->method++;

	/*
	 * Insert no rows, so that a statement trigger that always fails ends the call instead of
	 * rejecting each record.
	 */
	if (search->method == INSERT_SINGLY)
		(void) statement_run(search->insert, 0, 0);
}

/* Run insert_around_bad_records() in a subtransaction, with each method in turn until one succeeds. */
static void
insert_by_any_method(InsertSearch *search)
{
	ErrorData *error;

	while ((error = attempt_subtransaction(insert_around_bad_records, search)) != NULL)
	{
		if (!error_is_caused_by_record(error) || search->method == INSERT_SINGLY_GUARDED)
			ReThrowError(error);
		restart_with_next_method(search);
	}
}

/*
 * Can ON CONFLICT DO NOTHING be used on the table?  It would keep what a BEFORE trigger did for a
 * row that it skips, and it refuses deferrable keys.  The partitions of a partitioned table could
 * have either.
 */
static bool
may_skip_conflicts(Relation table)
{
	bool may_skip = table->rd_rel->relkind == RELKIND_RELATION &&
					(table->trigdesc == NULL || !table->trigdesc->trig_insert_before_row);
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);

		may_skip = may_skip && index->rd_index->indimmediate;
		index_close(index, NoLock);
	}
	return may_skip;
}

/*
 * Insert with ON CONFLICT DO NOTHING.  Then run the plain INSERT for each skipped record alone, to
 * get its error.
 */
static void
insert_skipping_conflicts(InsertSearch *plain)
{
	InsertSearch skipping = {statement_prepare(plain->insert->batch, true), INSERT_TOGETHER};
	const BatchInsert *insert = skipping.insert;

	Assert(insert->nrecords == plain->insert->nrecords);
	insert_by_any_method(&skipping);
	plain->inserted = skipping.inserted;
	plain->method = INSERT_SINGLY;
	for (int i = 0; i < insert->nrecords; i++)
		if (insert->skipped[i] && insert->records[i]->rejection == NULL && !try_range(plain, i, i + 1))
			batch_reject(insert->batch, insert->records[i], plain->error);
}

/* After the whole batch has failed as one statement, insert its good records and reject the others. */
static void
insert_good_records(InsertSearch *search)
{
	PipeBatch *batch = search->insert->batch;

	Assert(search->error != NULL && search->method == INSERT_TOGETHER && search->inserted == 0);
	if (constraint_precheck_records(search->insert))
	{
		search->insert = statement_prepare(batch, false);
		if (search->insert->nrecords == 0 || try_range(search, 0, search->insert->nrecords))
			return;
	}
	if ((search->error->sqlerrcode == ERRCODE_UNIQUE_VIOLATION || search->error->sqlerrcode == ERRCODE_EXCLUSION_VIOLATION) &&
		may_skip_conflicts(batch->target->table))
		insert_skipping_conflicts(search);
	else
		insert_by_any_method(search);
}

/* Can a row of the table refer to another, by a foreign key to the table or to one that it is a partition of? */
static bool
refers_to_itself(Relation table)
{
	List *selves = table->rd_rel->relispartition ? get_partition_ancestors(RelationGetRelid(table)) : NIL;
	ListCell *cell;

	selves = lappend_oid(selves, RelationGetRelid(table));
	foreach(cell, RelationGetFKeyList(table))
		if (list_member_oid(selves, lfirst_node(ForeignKeyCacheInfo, cell)->confrelid))
			return true;
	return false;
}

/* Narrow an INSERT to its orphans, and reverse their order. */
static void
keep_orphans_reversed(BatchInsert *insert)
{
	PipeRecord **orphans = palloc(insert->nrecords * sizeof(PipeRecord *));
	int count = 0;

	for (int i = insert->nrecords - 1; i >= 0; i--)
		if (insert->records[i]->rejection != NULL && insert->records[i]->rejection->sqlstate == ERRCODE_FOREIGN_KEY_VIOLATION)
			orphans[count++] = insert->records[i];
	insert->records = orphans;
	insert->nrecords = count;
}

/* Take out of an INSERT of orphans those that were refused for the missing key that "error" names. */
static void
drop_records_like(BatchInsert *insert, const ErrorData *error)
{
	int count = 0;

	for (int i = 0; i < insert->nrecords; i++)
	{
		const char *detail = insert->records[i]->rejection->detail;

		if (detail == NULL || error->detail == NULL || strcmp(detail, error->detail) != 0)
			insert->records[count++] = insert->records[i];
	}
	insert->nrecords = count;
}

/*
 * Insert the orphans that refer to each other, and so can go in only in one statement.  Returns
 * the number of rows.  Each try that fails names one key that is really missing, and the next try
 * leaves out the records that need it.  A batch may have many such keys, so the rows written by
 * all the tries are limited.
 */
static int64
insert_cycles(BatchInsert *orphans)
{
	InsertSearch search = {orphans, INSERT_TOGETHER};

	for (int rewritten = 0; orphans->nrecords > 1 && rewritten < MAX_ROWS_TO_FIND_CYCLES; rewritten += orphans->nrecords)
	{
		int count = orphans->nrecords;

		if (try_range(&search, 0, count))
		{
			for (int i = 0; i < count; i++)
				orphans->records[i]->rejection = NULL;
			break;
		}
		drop_records_like(orphans, search.error);
		if (orphans->nrecords == count)
			break;
	}
	return search.inserted;
}

/*
 * Try the orphans again, backwards and forwards in turn, as long as any more go in.  The search
 * has split the batch into several statements, so a row may have been refused for want of a later
 * row.  Returns the number of rows inserted.
 */
static int64
insert_orphans(const BatchInsert *whole)
{
	BatchInsert *orphans = palloc(sizeof(BatchInsert));
	int64 inserted = 0;
	int tried = PG_INT32_MAX;

	*orphans = *whole;
	for (keep_orphans_reversed(orphans); orphans->nrecords > 0 && orphans->nrecords < tried; keep_orphans_reversed(orphans))
	{
		InsertSearch search = {orphans, INSERT_SINGLY};

		tried = orphans->nrecords;
		for (int i = 0; i < tried; i++)
			orphans->records[i]->rejection = NULL;
		insert_by_any_method(&search);
		inserted += search.inserted;
	}
	return inserted + insert_cycles(orphans);
}

/* Any PL function or SPI call between the client and us has put a callback on the error context stack. */
bool
insert_is_whole_transaction(void)
{
	return MyBackendType == B_BACKEND && !IsTransactionBlock() &&
		   (error_context_stack == NULL || error_context_stack->callback == ParamsErrorCallback);
}

void
insert_records(PipeBatch *batch, bool checks_deferred)
{
	BatchInsert *insert = statement_prepare(batch, false);
	InsertSearch search = {insert, INSERT_TOGETHER};

	if (insert->nrecords == 0)
		return;

	/*
	 * If constraints were left to the commit, one bad row would fail its batch however often that
	 * was sent.
	 */
	if (checks_deferred)
		AfterTriggerSetState(&(ConstraintsSetStmt){T_ConstraintsSetStmt, NIL, false});

	if (batch->aborts)
		search.inserted = statement_run(insert, 0, insert->nrecords);
	else if (!try_range(&search, 0, insert->nrecords))
	{
		insert_good_records(&search);
		if (refers_to_itself(batch->target->table))
			search.inserted += insert_orphans(search.insert);
	}
	batch->record = NULL;
	batch->inserted = search.inserted;
}
