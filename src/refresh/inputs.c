/*
 * inputs.c
 *	  The relations whose changes one refresh reads.
 *
 * A table's status has a sum over the members of its sources.  If that sum is
 * today's, less the members that have no offset yet and plus those that left,
 * then these tell the whole change.  Otherwise the table is rebuilt.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"
#include "storage/lmgr.h"
#include "utils/hsearch.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/access.h"
#include "catalog/definition.h"
#include "catalog/locks.h"
#include "catalog/private_table.h"
#include "compat.h"
#include "refresh/inputs.h"
#include "refresh/status.h"
#include "source/obstacle.h"
#include "source/own_writes.h"
#include "source/partitions.h"
#include "source/tracking_start.h"
#include "source/tracking_stop.h"
#include "util/process.h"

/* The scheduler trims the rest of a long log, so that DROP stays quick. */
#define BATCHES_TRIMMED_AT_ONCE 256

/* Adds a member's rows to a source's changes. */
typedef struct RowCopier
{
	RowSet *rows; /* NULL to stop at the first */
	int weight;
	int ncolumns;
	const AttrNumber *columns;
	Datum *values;
	bool *nulls;
	bool found;
} RowCopier;

static AttrNumber *
column_numbers(const Input *input, const DeltaSource *source)
{
	AttrNumber *columns = palloc(source->desc->natts * sizeof(AttrNumber));
	int column = -1;

	for (int i = 0; (column = bms_next_member(source->columns, column)) >= 0; i++)
		columns[i] = partitions_column(input->relid, input->to.departure, source->relid, column);
	return columns;
}

/* The numbers tell of a column that was replaced while its table was detached. */
static uint64
hash_member(const Input *input, const DeltaSource *source)
{
	uint64 hash = hash_bytes_uint32_extended(input->relid, (uint64) source->relid << 1 | source->inherit);

	if (input->relid == source->relid)
		return hash;
	return hash_bytes_extended((unsigned char *) column_numbers(input, source),
							   (int) (source->desc->natts * sizeof(AttrNumber)), hash);
}

static void
open_input(Input *input)
{
	Relation table = table_open(input->relid, AccessShareLock);

	input->is_dynamic = table->rd_rel->relkind == RELKIND_MATVIEW;
	input->to.source = input->relid;
	if (!input->is_dynamic)
	{
		if (tracking_obstacle(table) != NULL)
			ereport(ERROR,
					(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					 errmsg("table \"%s\" became part of a source during the refresh", RelationGetRelationName(table))));
		input->to.filenode = table->rd_rel->relfilenode;
		input->written = own_writes_follow(table, input->from);
		input->is_new = table->rd_createSubid != InvalidSubTransactionId;
		if (table->rd_rel->relreplident != REPLICA_IDENTITY_FULL || (input->from != NULL && tracking_is_untracked(input->from)))
			input->from = NULL;
	}
	table_close(table, NoLock);
}

static void
start_following(Inputs *inputs, int lock_flags)
{
	bool is_scheduled = (lock_flags & LOCK_PAST_COMMIT) != 0;
	List *relids = NIL;
	ListCell *cell;
	int level;

	foreach(cell, inputs->all)
	{
		const Input *input = lfirst(cell);

		if (input->from != NULL)
			continue;
		lock_take(input->relid, LOCK_TO_FOLLOW, lock_flags);
		relids = lappend_oid(relids, input->relid);
	}
	if (relids == NIL)
		return;

	/* A scheduled refresh's usual limit would never pass on a busy table. */
	level = NewGUCNestLevel();
	if (is_scheduled)
		process_allow_writer_waits();

	/* A scheduled refresh can simply try again, which is cheaper than a rebuild. */
	inputs->untracked = tracking_start_for_table(relids, !is_scheduled);
	AtEOXact_GUC(false, level);
}

static void
add_source(Inputs *inputs, HTAB *by_relid, const DeltaSource *source)
{
	List *own = NIL;
	ListCell *cell;

	access_require_tracking(source->relid, GetUserId());
	foreach(cell, partitions_of(source->relid, source->inherit, AccessShareLock))
	{
		bool found;
		Input *input = hash_search(by_relid, &lfirst_oid(cell), HASH_ENTER, &found);

		if (!found)
		{
			*input = (Input){.relid = lfirst_oid(cell), .role = INPUT_ARRIVED};
			inputs->all = lappend(inputs->all, input);
		}
		own = lappend(own, input);
		inputs->membership += hash_member(input, source);
	}
	inputs->by_source = lappend(inputs->by_source, own);
}

static bool
has_written(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	return compat_lock_is_held(&tag, RowExclusiveLock);
}

/* Has it left the source or, with no departure yet, is it being detached concurrently? */
static bool
has_left(const LogOffset *offset, const DeltaSource *source)
{
	if (!source->inherit)
		return false;
	if (offset->departure != NULL)
		return detached_partition_is_from(offset->departure, source->relid);
	return list_member_oid(partitions_ancestors(offset->source), source->relid);
}

/* An offset whose relation is no input.  It has been dealt with if that is in "by_relid". */
static void
add_former_member(Inputs *inputs, HTAB *by_relid, LogOffset *offset)
{
	Input *input = NULL;
	ListCell *source;
	ListCell *members;

	if (offset->cut == NULL || hash_search(by_relid, &offset->source, HASH_FIND, NULL) != NULL)
		return;
	forboth(source, inputs->plan->sources, members, inputs->by_source)
	{
		if (!has_left(offset, lfirst(source)))
			continue;
		if (input == NULL)
		{
			input = hash_search(by_relid, &offset->source, HASH_ENTER, NULL);
			*input = (Input){offset->source, INPUT_LEFT, .written = has_written(offset->source), .from = offset, .to = *offset};
			if (offset->departure == NULL)
			{
				input->to.filenode = relation_filenode_under(offset->source, NULL);

				/* No lock waited for the detaching commit's invalidations, without which plans would still read it. */
				InvalidateSystemCaches();
			}
			inputs->left = lappend(inputs->left, input);
		}
		lfirst(members) = lappend(lfirst(members), input);
	}
}

/* The end of a concurrent detachment may be under way, and bring a departure. */
static List *
read_settled_offsets(Oid consumer, HTAB *by_relid)
{
	List *offsets = offset_read_all(consumer);
	bool has_former = false;
	ListCell *cell;

	foreach(cell, offsets)
	{
		const LogOffset *offset = lfirst(cell);

		if (hash_search(by_relid, &offset->source, HASH_FIND, NULL) != NULL)
			continue;

		/* One that is long detached may be locked for a long time, as by VACUUM FULL. */
		if (partitions_ancestors(offset->source) != NIL)
			partitions_lock_leaving(offset->source);
		has_former = true;
	}
	return has_former ? offset_read_all(consumer) : offsets;
}

static void
add_offsets(Inputs *inputs, HTAB *by_relid)
{
	ListCell *cell;

	foreach(cell, read_settled_offsets(inputs->consumer, by_relid))
	{
		LogOffset *offset = lfirst(cell);
		Input *input = hash_search(by_relid, &offset->source, HASH_FIND, NULL);

		/* One that was detached and has come back is read as if it had never been away. */
		if (input != NULL && offset->departure == NULL)
		{
			input->role = INPUT_STAYS;
			input->from = offset;
		}
		else
			inputs->abandoned = lappend(inputs->abandoned, offset);
	}
	foreach(cell, inputs->abandoned)
		if (((LogOffset *) lfirst(cell))->departure != NULL)
			add_former_member(inputs, by_relid, lfirst(cell));
	foreach(cell, inputs->abandoned)
		if (((LogOffset *) lfirst(cell))->departure == NULL)
			add_former_member(inputs, by_relid, lfirst(cell));
}

static uint64
membership_at_last_refresh(const Inputs *inputs)
{
	uint64 sum = inputs->membership;
	ListCell *source;
	ListCell *members;
	ListCell *cell;

	forboth(source, inputs->plan->sources, members, inputs->by_source)
		foreach(cell, (List *) lfirst(members))
		{
			const Input *input = lfirst(cell);

			if (input->role == INPUT_ARRIVED)
				sum -= hash_member(input, lfirst(source));
			else if (input->role == INPUT_LEFT)
				sum += hash_member(input, lfirst(source));
		}
	return sum;
}

static void
reconcile(Inputs *inputs)
{
	uint64 stored = status_read(inputs->consumer, NULL).membership;
	ListCell *cell;

	/* Zero stands for a result that holds who knows which members. */
	if (stored != 0 && stored == membership_at_last_refresh(inputs))
		return;
	inputs->regrouped = stored != inputs->membership || inputs->left != NIL;
	foreach(cell, inputs->all)
		((Input *) lfirst(cell))->role = INPUT_STAYS;
}

Inputs *
inputs_open(Oid consumer, const DeltaPlan *plan, int lock_flags)
{
	Inputs *inputs = palloc0(sizeof(Inputs));
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Input), .hcxt = CurrentMemoryContext};
	HTAB *by_relid = hash_create("refresh inputs", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	ListCell *cell;

	inputs->consumer = consumer;
	inputs->plan = plan;
	inputs->membership = 1;

	/* The active snapshot decides whether a partition that is being detached still counts. */
	PushActiveSnapshot(GetLatestSnapshot());
	foreach(cell, plan->sources)
		add_source(inputs, by_relid, lfirst(cell));
	PopActiveSnapshot();
	add_offsets(inputs, by_relid);
	reconcile(inputs);
	foreach(cell, inputs->all)
		open_input(lfirst(cell));
	start_following(inputs, lock_flags);
	return inputs;
}

bool
inputs_need_capture(const Inputs *inputs, bool even_new)
{
	ListCell *cell;

	foreach(cell, inputs->all)
	{
		const Input *input = lfirst(cell);

		if (!input->is_dynamic && (even_new || input->from != NULL))
			return true;
	}
	return inputs->left != NIL;
}

static void
locate_end(Input *input, const Instant *instant)
{
	if (input->is_dynamic)
	{
		TableStatus status = status_read(input->relid, GetActiveSnapshot());

		input->to.epoch = status.epoch;
		input->to.batch = status.next_batch;
	}
	else
	{
		input->to.epoch = instant->epoch;
		input->to.cut = instant->cut;
	}
}

static const char *
describe(const char *predicate, const Input *input)
{
	const char *name = get_rel_name(input->relid);

	return name != NULL ? psprintf("\"%s\" %s", name, predicate) : psprintf("a dropped partition or child %s", predicate);
}

static double
estimate_rows(const Input *input)
{
	Relation table = table_open(input->relid, AccessShareLock);
	BlockNumber pages;
	double rows;
	double visible;

	estimate_rel_size(table, NULL, &pages, &rows, &visible);
	table_close(table, NoLock);
	return rows;
}

/* No other transaction can write a table that this one created, so without a write of its own there is no change. */
static bool
is_unchanged_without_log(const Input *input)
{
	return input->is_new && !input->written && input->from != NULL && input->from->filenode == input->to.filenode;
}

static void
survey_input(InputsSummary *result, Input *input)
{
	const LogOffset *from = input->from;
	bool connected = from != NULL && from->epoch == input->to.epoch && from->epoch != 0;

	input->survey = changelog_summarize(connected ? from : NULL, &input->to);
	result->changes += input->survey.changes;
	result->more_follows |= input->survey.more_follows;

	/* In the transaction that creates the extension, there is no log yet. */
	if (input->to.epoch == 0 && is_unchanged_without_log(input))
		return;

	if (input->role == INPUT_ARRIVED)
		result->changes += (int64) estimate_rows(input);
	else if (from == NULL)
		result->broken = describe("was not tracked until now", input);
	else if (from->epoch == 0)
		result->broken = describe("was last read before change capture was ready", input);
	else if (from->dropped == BACKLOG_TOO_OLD)
		result->broken = describe("had changes that waited longer than dynamic_tables.log_retention, and were dropped", input);
	else if (from->dropped == BACKLOG_TOO_LARGE)
		result->broken = describe("had a backlog that outgrew dynamic_tables.max_backlog, and was dropped", input);
	else if (from->dropped != BACKLOG_KEPT)
		result->unlogged = "a large share of the sources' rows has changed";
	else if (input->survey.unreadable)
		result->broken = describe("has changes that were logged in an unknown format", input);
	else if (!connected || input->survey.lost)
		result->broken = describe("has changes that are missing from the log", input);
	else if (input->written)
		result->unlogged = describe("was written by the refreshing transaction", input);
	else if (input->survey.truncators != NIL)
		result->unlogged = describe("was truncated", input);
	else if (from->filenode != input->to.filenode)
		result->broken = describe("was rewritten", input);
}

InputsSummary
inputs_summarize(Inputs *inputs, const Instant *instant)
{
	InputsSummary result = {0};
	ListCell *cell;

	foreach(cell, list_concat_copy(inputs->all, inputs->left))
	{
		locate_end(lfirst(cell), instant);
		survey_input(&result, lfirst(cell));
	}
	return result;
}

static void
copy_logged_changes(const Input *input, const DeltaSource *source, RowCopier *copier)
{
	Oid *types = palloc(copier->ncolumns * sizeof(Oid));
	const LogChange *change;
	LogReader *reader;
	int column = -1;

	for (int i = 0; (column = bms_next_member(source->columns, column)) >= 0; i++)
		types[i] = get_atttype(source->relid, (AttrNumber) column);
	reader = changelog_open(input->from, &input->to, copier->ncolumns, copier->columns, types);
	while ((change = changelog_next(reader)) != NULL)
	{
		copier->found = true;
		if (copier->rows == NULL)
			break;
		if (change->kind == CHANGE_UPDATE || change->kind == CHANGE_DELETE)
			rowset_add(copier->rows, change->old_values, change->old_nulls, -1);
		if (change->kind == CHANGE_UPDATE || change->kind == CHANGE_INSERT)
			rowset_add(copier->rows, change->new_values, change->new_nulls, 1);
	}
	changelog_close(reader);
}

static bool
copy_row(TupleTableSlot *slot, void *arg)
{
	RowCopier *copier = arg;

	copier->found = true;
	if (copier->rows == NULL)
		return false;
	for (int i = 0; i < copier->ncolumns; i++)
	{
		copier->values[i] = slot->tts_values[copier->columns[i] - 1];
		copier->nulls[i] = slot->tts_isnull[copier->columns[i] - 1];
	}
	rowset_add(copier->rows, copier->values, copier->nulls, copier->weight);
	return true;
}

static bool
read_member(const Input *input, const DeltaSource *source, RowSet *rows)
{
	int ncolumns = source->desc->natts;
	RowCopier copier = {rows, input->role == INPUT_LEFT ? -1 : 1, ncolumns, column_numbers(input, source),
						palloc(ncolumns * sizeof(Datum)), palloc(ncolumns * sizeof(bool))};

	for (int i = 0; i < ncolumns; i++)
		if (copier.columns[i] <= 0)
			elog(ERROR, "relation %u lacks a column of relation %u", input->relid, source->relid);
	if (input->survey.changes > 0)
		copy_logged_changes(input, source, &copier);
	if (input->to.departure != NULL)
		detached_partition_scan(input->to.departure, copy_row, &copier);
	else if (input->role != INPUT_STAYS)
		(void) partitions_scan(input->relid, GetActiveSnapshot(), copy_row, &copier);
	return copier.found;
}

/* Without a set to add them to, stop at the first.  Returns whether there was one. */
static bool
read_source(const DeltaSource *source, List *members, RowSet *rows)
{
	bool found = false;
	ListCell *cell;

	foreach(cell, members)
	{
		const Input *input = lfirst(cell);

		if ((input->survey.changes > 0 || input->role != INPUT_STAYS) && !(found && rows == NULL))
			found |= read_member(input, source, rows);
	}
	return found;
}

bool
inputs_have_changes(const Inputs *inputs)
{
	ListCell *source;
	ListCell *members;

	forboth(source, inputs->plan->sources, members, inputs->by_source)
		if (read_source(lfirst(source), lfirst(members), NULL))
			return true;
	return false;
}

RowSet *
inputs_read_changes(const Inputs *inputs, const DeltaSource *source)
{
	ListCell *candidate;
	ListCell *members;

	forboth(candidate, inputs->plan->sources, members, inputs->by_source)
	{
		RowSet *rows;

		if (lfirst(candidate) != source)
			continue;
		rows = rowset_create(source->desc);
		if (read_source(source, lfirst(members), rows))
			return rows;
		rowset_free(rows);
		return NULL;
	}
	elog(ERROR, "relation %u is not a source of the plan", source->relid);
}

static bool
source_is_complete(const DeltaSource *source, List *inputs)
{
	List *members = partitions_of(source->relid, source->inherit, AccessShareLock);
	List *known = NIL;
	ListCell *cell;

	foreach(cell, inputs)
		if (((Input *) lfirst(cell))->role != INPUT_LEFT)
			known = lappend_oid(known, ((Input *) lfirst(cell))->relid);
	if (equal(known, members))
		return true;

	/* One with no row at the instant is the next refresh's business. */
	foreach(cell, list_difference_oid(members, known))
		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_RELATION || !partitions_is_empty(lfirst_oid(cell), GetActiveSnapshot()))
			return false;
	return list_difference_oid(known, members) == NIL;
}

bool
inputs_are_complete(const Inputs *inputs)
{
	ListCell *source;
	ListCell *members;

	forboth(source, inputs->plan->sources, members, inputs->by_source)
		if (!source_is_complete(lfirst(source), lfirst(members)))
			return false;
	return true;
}

bool
inputs_stood_still(const Inputs *before, const Instant *earlier, const Inputs *inputs, const Instant *later)
{
	ListCell *old_cell;
	ListCell *new_cell;

	if (before->membership != inputs->membership)
		return false;
	forboth(old_cell, before->all, new_cell, inputs->all)
	{
		const Input *old = lfirst(old_cell);
		const Input *input = lfirst(new_cell);
		LogOffset from = {.batch = input->from != NULL ? input->from->batch : 0, .cut = earlier->cut};
		LogOffset to = {.source = input->relid, .cut = later->cut};

		if (!input->is_dynamic && (later->epoch == 0 || old->to.filenode != input->to.filenode ||
								   changelog_summarize(&from, &to).changes > 0))
			return false;
	}
	return true;
}

double
inputs_estimate_rows(const Inputs *inputs)
{
	double total = 0;
	ListCell *cell;

	foreach(cell, inputs->all)
		total += estimate_rows(lfirst(cell));
	return total;
}

void
inputs_advance(const Inputs *inputs, bool all)
{
	bool membership_changed = inputs->abandoned != NIL;
	ListCell *cell;

	foreach(cell, inputs->all)
	{
		Input *input = lfirst(cell);

		if (list_member_oid(inputs->untracked, input->relid))
			tracking_mark_untracked(&input->to);

		/* With no change in between, an older offset means the same. */
		if (all || input->from == NULL || input->survey.changes > 0 || input->to.batch != input->from->batch)
			offset_write(inputs->consumer, &input->to);
		membership_changed |= input->from == NULL;
	}
	foreach(cell, inputs->abandoned)
		offset_try_delete(inputs->consumer, lfirst(cell));
	if (membership_changed)
		definition_announce(inputs->consumer);
}

void
inputs_abandon(Oid consumer, Oid source)
{
	int64 oldest;

	offset_delete(consumer, source);
	if (offset_count_consumers(source, &oldest) == 0)
		(void) tracking_trim(source, BATCHES_TRIMMED_AT_ONCE);
}

/* A refresh of it would wait for the member, but a DROP would not. */
static LogOffset *
usable_offset(Oid consumer, Oid member)
{
	LogOffset *offset;

	if (!ConditionalLockRelationOid(consumer, AccessShareLock) || !is_dynamic_table(consumer))
		return NULL;
	offset = offset_read(consumer, member);
	return offset != NULL && offset->dropped == BACKLOG_KEPT && offset->filenode == relation_filenode_under(member, NULL) ? offset : NULL;
}

void
inputs_note_detached_partition(Oid member, List *ancestors)
{
	DetachedPartition *departure = NULL;
	ListCell *cell;

	foreach(cell, offset_list_consumers(member))
	{
		const LogOffset *offset = usable_offset(lfirst_oid(cell), member);

		if (offset == NULL)
			continue;
		if (departure == NULL)
			departure = detached_partition_begin(member, ancestors);
		if (departure->rows == NULL && !detached_partition_keep_rows(departure, member))
			return;
		offset_add_detached_partition(lfirst_oid(cell), offset, departure);
	}
}
