/*
 * stored_output.c
 *	  Keep an operator's output in a state table, so that the operator can retract
 *	  exactly the rows that it gave.
 *
 * The upper half of a row's hash comes from its key and the lower half from its image.
 * One index thus finds both a whole group, by a range of hashes, and a single row.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "delta/groupkey.h"
#include "delta/image.h"
#include "delta/stored_output.h"

#define IMAGE_BITS INT64CONST(0xFFFFFFFF)

/* The least hash that a row with this key can have. */
static int64
key_prefix(const GroupKey *key, KeyValues values)
{
	return group_key_hash(key, values) & ~IMAGE_BITS;
}

/* Delete so many stored rows that have this hash and image. */
static void
delete_copies(OpenStateTable *open, TupleDesc desc, int64 hash, const StringInfoData *image, int64 copies)
{
	StringInfo found = makeStringInfo();

	state_table_scan(open, hash, hash);
	while (copies > 0)
	{
		CHECK_FOR_INTERRUPTS();
		if (!state_table_next(open))
			state_table_contradicted();
		image_of_row(found, desc, bms_num_members(open->state_table->columns), open->values, open->nulls);
		if (!image_equal(found, image))
			continue;
		state_table_delete(open, &open->tid);
		copies--;
	}
}

/* Apply the current entry of a set: insert or delete as many copies as its weight says. */
static void
write_row(OpenStateTable *open, const GroupKey *key, const int *key_positions, const RowSet *row)
{
	StringInfo image = makeStringInfo();
	int64 hash = key_prefix(key, group_key_extract(key, key_positions, row->values, row->nulls));

	image_of_row(image, row->desc, row->ncolumns, row->values, row->nulls);
	hash |= image_hash(image) & IMAGE_BITS;
	if (row->weight < 0)
		delete_copies(open, row->desc, hash, image, -row->weight);
	for (int64 i = 0; i < row->weight; i++)
	{
		CHECK_FOR_INTERRUPTS();
		state_table_insert(open, hash, row->values, row->nulls);
	}
}

/* Apply materialized rows.  The table is opened even for none, because that is how a rebuild creates it. */
static void
write_rows(DeltaRun *run, StateTable *state_table, Rel *rows)
{
	OpenStateTable *open = state_table_open(run, state_table);

	Assert(rows == NULL || (rows->set != NULL && bms_equal(rows->columns, state_table->columns)));
	if (rows != NULL)
	{
		GroupKey *key = group_key_create(run->program, state_table->keys);
		int *key_positions = column_positions(state_table->keys, state_table->columns);
		MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "stored row", ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		for (rowset_rewind(rows->set); rowset_next(rows->set); MemoryContextReset(scratch))
			write_row(open, key, key_positions, rows->set);
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(scratch);
	}
	state_table_close(open);
}

void
stored_output_fill(DeltaRun *run, StateTable *state_table, Rel *rows)
{
	Assert(run->mode != RUN_CHANGES);
	if (run->mode != RUN_DRY)
		write_rows(run, state_table, rel_materialize(run, rows));
}

Rel *
stored_output_apply(DeltaRun *run, StateTable *state_table, List *terms)
{
	Rel *changes = rel_sum(run, terms, state_table->columns);

	Assert(run->mode != RUN_REBUILD);
	if (changes != NULL && run->mode != RUN_DRY)
		write_rows(run, state_table, changes);
	return changes;
}

/* Add to "into" the stored rows of each group in "keys". */
static void
read_groups(DeltaRun *run, StateTable *state_table, RowSet *keys, RowSet *into)
{
	OpenStateTable *open = state_table_open(run, state_table);
	GroupKey *key = group_key_create(run->program, state_table->keys);
	int *key_positions = column_positions(state_table->keys, state_table->columns);
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "stored row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (rowset_rewind(keys); rowset_next(keys);)
	{
		KeyValues wanted = {keys->values, keys->nulls};
		int64 prefix = key_prefix(key, wanted);

		state_table_scan(open, prefix, prefix | IMAGE_BITS);
		for (; state_table_next(open); MemoryContextReset(scratch))
		{
			CHECK_FOR_INTERRUPTS();
			if (group_key_equal(key, wanted, group_key_extract(key, key_positions, open->values, open->nulls)))
				rowset_add(into, open->values, open->nulls, 1);
		}
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	state_table_close(open);
}

Rel *
stored_output_groups(DeltaRun *run, StateTable *state_table, Rel *keys)
{
	RowSet *set;
	Rel *rows;

	if (keys == NULL)
		return NULL;
	Assert(bms_equal(keys->columns, state_table->keys));
	set = rel_new_set(run, state_table->columns);
	if (set != NULL)
		read_groups(run, state_table, keys->set, set);
	rows = rel_from_set(run, state_table->columns, set);
	if (rows != NULL)
		rows->weight = NULL;
	return rows;
}
