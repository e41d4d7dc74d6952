/*
 * stored_output.c
 *	  Keep an operator's output in a store, so that it retracts what it gave.
 *
 * The upper half of a row's hash comes from its key and the lower half from
 * its image.  One index thus finds both a whole group and a single row.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "delta/groupkey.h"
#include "delta/image.h"
#include "delta/stored_output.h"

#define IMAGE_BITS INT64CONST(0xFFFFFFFF)

static int64
key_prefix(const GroupKey *key, KeyValues values)
{
	return group_key_hash(key, values) & ~IMAGE_BITS;
}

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

static void
write_rows(DeltaRun *run, StateTable *state_table, Rel *rows)
{
	OpenStateTable *open = state_table_open(run, state_table);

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
	if (run->mode != RUN_DRY)
		write_rows(run, state_table, rel_materialize(run, rows));
}

/* Add up the terms, write the changes, and return them. */
Rel *
stored_output_apply(DeltaRun *run, StateTable *state_table, List *terms)
{
	Rel *changes = rel_sum(run, terms, state_table->columns);

	if (changes != NULL && run->mode != RUN_DRY)
		write_rows(run, state_table, changes);
	return changes;
}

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

/* The stored rows of some groups.  "keys" is materialized and has each group's key once. */
Rel *
stored_output_groups(DeltaRun *run, StateTable *state_table, Rel *keys)
{
	RowSet *set;
	Rel *rows;

	if (keys == NULL)
		return NULL;
	set = rel_new_set(run, state_table->columns);
	if (set != NULL)
		read_groups(run, state_table, keys->set, set);
	rows = rel_from_set(run, state_table->columns, set);
	if (rows != NULL)
		rows->weight = NULL;
	return rows;
}
