/*
 * insert.c
 *	  Insert a batch's records, and sift out those that the target refuses.
 *
 * A clean batch is one statement in one subtransaction.  An error rolls back the
 * good rows before it too, and committing a subtransaction for each good stretch
 * would overflow the backend's list of 64, which slows every snapshot on the
 * server.  So a subtransaction only scouts for the next bad record.  The stretch
 * that it passed is then inserted again by its parent, and scouts that were
 * rolled back leave the list.
 *
 * That writes the good rows twice, so the commonest faults are taken out first:
 * NOT NULL and CHECK by screen.c, and duplicate keys by ON CONFLICT.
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

/* Each is tried when the one before cannot tell which record is at fault. */
typedef enum Method
{
	/* One statement takes all the remaining records. */
	SIFT_TOGETHER,

	/* A statement for each record, as foreign keys are checked at a statement's end. */
	SIFT_SINGLY,

	/* A stretch may fail the second time, as others write too: guard that as well. */
	SIFT_WARILY
} Method;

typedef struct Sieve
{
	Insert *insert;
	Method method;
	int first; /* the stretch to insert */
	int end;
	int64 inserted;

	ErrorData *error; /* from the last attempt */
	int culprit;	  /* the record that raised it, or -1 */
} Sieve;

static void
insert_stretch(void *arg)
{
	Sieve *sieve = arg;
	int64 count = 0;

	if (sieve->method == SIFT_TOGETHER)
		count = statement_run(sieve->insert, sieve->first, sieve->end);
	else
		for (int i = sieve->first; i < sieve->end; i++)
			count += statement_run(sieve->insert, i, i + 1);
	sieve->inserted += count;
}

/* Returns false after an error that a record may have caused, and raises any other. */
static bool
try_stretch(Sieve *sieve, int first, int end)
{
	const Insert *insert = sieve->insert;
	ErrorData *error;

	sieve->first = first;
	sieve->end = end;
	error = attempt_subtransaction(insert_stretch, sieve);
	if (error == NULL)
		return true;
	if (!error_is_the_records(error) || (insert->batch->record == NULL && !insert->is_past_rows))
		ReThrowError(error);
	sieve->error = error;
	sieve->culprit = insert->is_past_rows && sieve->method == SIFT_TOGETHER ? -1 : insert->next - 1;
	return false;
}

static void
insert_up_to_culprit(Sieve *sieve, int first)
{
	if (sieve->method != SIFT_WARILY)
	{
		if (first < sieve->culprit)
			sieve->inserted += statement_run(sieve->insert, first, sieve->culprit);
		return;
	}
	while (first < sieve->culprit && !try_stretch(sieve, first, sieve->culprit))
		CHECK_FOR_INTERRUPTS();
}

static void
sift(void *arg)
{
	Sieve *sieve = arg;
	const Insert *insert = sieve->insert;
	bool has_failed = sieve->error != NULL;

	for (int first = 0; first < insert->nrecords; first = sieve->culprit + 1, has_failed = false)
	{
		if (!has_failed && try_stretch(sieve, first, insert->nrecords))
			return;
		if (sieve->culprit < 0)
			ReThrowError(sieve->error);
		insert_up_to_culprit(sieve, first);
		batch_reject(insert->batch, insert->records[sieve->culprit], sieve->error);
	}
}

/* What a record was refused for may rest on rows that have now been rolled back. */
static void
start_over(Sieve *sieve)
{
	for (int i = 0; i < sieve->insert->nrecords; i++)
		sieve->insert->records[i]->rejection = NULL;
	sieve->inserted = 0;
	sieve->error = NULL;
	sieve->method++;

	/* A statement trigger that fails whatever the rows must not be blamed on each in turn. */
	if (sieve->method == SIFT_SINGLY)
		(void) statement_run(sieve->insert, 0, 0);
}

static void
sift_by_any_method(Sieve *sieve)
{
	ErrorData *error;

	while ((error = attempt_subtransaction(sift, sieve)) != NULL)
	{
		if (!error_is_the_records(error) || sieve->method == SIFT_WARILY)
			ReThrowError(error);
		start_over(sieve);
	}
}

/* ON CONFLICT keeps what a BEFORE trigger did for a row that it skips, and refuses deferrable keys. */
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

/* A record that was skipped then goes through the plain INSERT alone, for its error. */
static void
sift_past_conflicts(Sieve *plain)
{
	Sieve skipping = {statement_prepare(plain->insert->batch, true), SIFT_TOGETHER};
	const Insert *insert = skipping.insert;

	sift_by_any_method(&skipping);
	plain->inserted = skipping.inserted;
	plain->method = SIFT_SINGLY;
	for (int i = 0; i < insert->nrecords; i++)
		if (insert->skipped[i] && insert->records[i]->rejection == NULL && !try_stretch(plain, i, i + 1))
			batch_reject(insert->batch, insert->records[i], plain->error);
}

/* The whole batch has just failed. */
static void
insert_good_records(Sieve *sieve)
{
	Batch *batch = sieve->insert->batch;

	if (constraint_precheck_records(sieve->insert))
	{
		sieve->insert = statement_prepare(batch, false);
		if (sieve->insert->nrecords == 0 || try_stretch(sieve, 0, sieve->insert->nrecords))
			return;
	}
	if ((sieve->error->sqlerrcode == ERRCODE_UNIQUE_VIOLATION || sieve->error->sqlerrcode == ERRCODE_EXCLUSION_VIOLATION) &&
		may_skip_conflicts(batch->target->table))
		sift_past_conflicts(sieve);
	else
		sift_by_any_method(sieve);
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

/* Narrow a statement to the records that a foreign key has refused, and reverse their order. */
static void
keep_orphans_reversed(Insert *insert)
{
	Record **orphans = palloc(insert->nrecords * sizeof(Record *));
	int count = 0;

	for (int i = insert->nrecords - 1; i >= 0; i--)
		if (insert->records[i]->rejection != NULL && insert->records[i]->rejection->sqlstate == ERRCODE_FOREIGN_KEY_VIOLATION)
			orphans[count++] = insert->records[i];
	insert->records = orphans;
	insert->nrecords = count;
}

/* Narrow a statement to the records that were not refused for the key that this error names. */
static void
drop_records_like(Insert *insert, const ErrorData *error)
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
 * Rows that refer to each other go in only together.  Each try that fails names one
 * key that is really missing, so the tries are limited for a batch of many such keys.
 */
static int64
insert_cycles(Insert *orphans)
{
	Sieve sieve = {orphans, SIFT_TOGETHER};

	for (int rewritten = 0; orphans->nrecords > 1 && rewritten < MAX_ROWS_TO_FIND_CYCLES; rewritten += orphans->nrecords)
	{
		int count = orphans->nrecords;

		if (try_stretch(&sieve, 0, count))
		{
			for (int i = 0; i < count; i++)
				orphans->records[i]->rejection = NULL;
			break;
		}
		drop_records_like(orphans, sieve.error);
		if (orphans->nrecords == count)
			break;
	}
	return sieve.inserted;
}

/*
 * Sifting takes a batch apart, so a row may have been refused for want of a later
 * one.  Try those again, backwards and forwards in turn, while any more go in.
 */
static int64
insert_orphans(const Insert *whole)
{
	Insert *orphans = palloc(sizeof(Insert));
	int64 inserted = 0;
	int tried = PG_INT32_MAX;

	*orphans = *whole;
	for (keep_orphans_reversed(orphans); orphans->nrecords > 0 && orphans->nrecords < tried; keep_orphans_reversed(orphans))
	{
		Sieve sieve = {orphans, SIFT_SINGLY};

		tried = orphans->nrecords;
		for (int i = 0; i < tried; i++)
			orphans->records[i]->rejection = NULL;
		sift_by_any_method(&sieve);
		inserted += sieve.inserted;
	}
	return inserted + insert_cycles(orphans);
}

/* Any PL function or SPI call between the client and us has a callback on the stack. */
bool
insert_is_whole_transaction(void)
{
	return MyBackendType == B_BACKEND && !IsTransactionBlock() &&
		   (error_context_stack == NULL || error_context_stack->callback == ParamsErrorCallback);
}

void
insert_records(Batch *batch, bool checks_deferred)
{
	Insert *insert = statement_prepare(batch, false);
	Sieve sieve = {insert, SIFT_TOGETHER};

	if (insert->nrecords == 0)
		return;

	/* Left to the commit, one bad row would fail its batch however often that was sent. */
	if (checks_deferred)
		AfterTriggerSetState(&(ConstraintsSetStmt){T_ConstraintsSetStmt, NIL, false});

	if (batch->aborts)
		sieve.inserted = statement_run(insert, 0, insert->nrecords);
	else if (!try_stretch(&sieve, 0, insert->nrecords))
	{
		insert_good_records(&sieve);
		if (refers_to_itself(batch->target->table))
			sieve.inserted += insert_orphans(sieve.insert);
	}
	batch->record = NULL;
	batch->inserted = sieve.inserted;
}
