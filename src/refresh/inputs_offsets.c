/*
 * inputs_offsets.c
 *	  Store and delete a consumer's offsets into its inputs.
 */
#include "postgres.h"

#include "storage/lmgr.h"

#include "capture/tracking.h"
#include "catalog/definition.h"
#include "catalog/private_table.h"
#include "refresh/inputs.h"
#include "source/partitions.h"
#include "source/tracking_start.h"

/* The scheduler trims the rest of a long log, so that DROP stays quick. */
#define BATCHES_TRIMMED_AT_ONCE 256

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
