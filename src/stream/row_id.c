/*
 * row_id.c
 *	  Which rows are versions of the same row.
 *
 * A row's ID is a hash of its key.  Without one it is a hash of all its values,
 * as they were before the updates that the log shows.  IDs only pair a DELETE
 * with an INSERT: which rows a stream has never depends on them.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/memutils.h"

#include "delta/image.h"
#include "stream/row_id.h"
#include "stream/row_id_map.h"

struct Identities
{
	TupleDesc desc;
	List *key;
	TupleDesc key_desc;
	Datum *key_values;
	bool *key_nulls;
	Origins *origins; /* of keyless rows that were updated */
	StringInfoData image;
	MemoryContext scratch;
};

Identities *
row_ids_create(TupleDesc desc, List *key)
{
	Identities *identities = palloc0(sizeof(Identities));
	ListCell *cell;

	identities->desc = desc;
	identities->key = key;
	identities->key_desc = CreateTemplateTupleDesc(list_length(key));
	foreach(cell, key)
		TupleDescCopyEntry(identities->key_desc, (AttrNumber) (foreach_current_index(cell) + 1), desc,
						   (AttrNumber) lfirst_int(cell));
	identities->key_values = palloc(list_length(key) * sizeof(Datum));
	identities->key_nulls = palloc0(list_length(key) * sizeof(bool));
	identities->origins = row_id_map_create();
	identities->scratch = AllocSetContextCreate(CurrentMemoryContext, "row image", ALLOCSET_DEFAULT_SIZES);
	initStringInfo(&identities->image);
	return identities;
}

void
row_ids_end(Identities *identities)
{
	row_id_map_free(identities->origins);
}

static RowId
hash_values(Identities *identities, TupleDesc desc, const Datum *values, const bool *nulls)
{
	MemoryContext caller = MemoryContextSwitchTo(identities->scratch);
	StringInfo image = &identities->image;

	image_of_row(image, desc, desc->natts, values, nulls);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(identities->scratch);
	return (RowId){hash_bytes_extended((unsigned char *) image->data, image->len, 1),
				   hash_bytes_extended((unsigned char *) image->data, image->len, 2)};
}

void
row_ids_follow(Identities *identities, const LogChange *change)
{
	RowId first;

	if (identities->key != NIL || change->kind == CHANGE_INSERT ||
		(change->kind == CHANGE_DELETE && row_id_map_is_empty(identities->origins)))
		return;
	first = row_id_map_find(identities->origins, hash_values(identities, identities->desc, change->old_values, change->old_nulls), true);
	if (change->kind != CHANGE_DELETE)
		row_id_map_put(identities->origins, hash_values(identities, identities->desc, change->new_values, change->new_nulls), first);
}

/* False if a part is NULL, since a unique index allows many such rows. */
static bool
extract_key(Identities *identities, const Datum *values, const bool *nulls)
{
	ListCell *cell;

	foreach(cell, identities->key)
	{
		if (nulls[lfirst_int(cell) - 1])
			return false;
		identities->key_values[foreach_current_index(cell)] = values[lfirst_int(cell) - 1];
	}
	return identities->key != NIL;
}

RowId
row_ids_find(Identities *identities, const Datum *values, const bool *nulls, bool is_new)
{
	RowId id;

	if (extract_key(identities, values, nulls))
		return hash_values(identities, identities->key_desc, identities->key_values, identities->key_nulls);
	id = hash_values(identities, identities->desc, values, nulls);
	return is_new ? row_id_map_find(identities->origins, id, false) : id;
}
