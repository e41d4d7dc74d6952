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
#include "storage/lmgr.h"
#include "utils/hsearch.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/access.h"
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

AttrNumber *
input_column_numbers(const Input *input, const DeltaSource *source)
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
	return hash_bytes_extended((unsigned char *) input_column_numbers(input, source),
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
