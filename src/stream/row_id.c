/*
 * row_id.c
 *	  Compute metadata$row_id, which tells which rows are versions of the same row.
 *
 * A row's ID is a hash of its key.  Without a key it is a hash of all the row's values, as
 * they were before the updates in the range.  IDs serve only to pair a DELETE with an
 * INSERT: which rows a stream shows never depends on them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "utils/memutils.h"

#include "compat.h"
#include "delta/image.h"
#include "stream/former_oids.h"
#include "stream/key.h"
#include "stream/row_id.h"
#include "stream/saved.h"

/* A saved entry of first_ids has both halves of both IDs, and is repeated for each of its copies. */
#define SAVED_ID_COLUMNS 4

struct RowIdState
{
	TupleDesc desc;
	List *key;
	TupleDesc key_desc;
	KeyFolder **folders;		   /* for each column of the key, its folder or NULL */
	Datum *key_values;			   /* room for one row's key */
	bool *key_nulls;			   /* all false */
	const FormerOids *former_oids; /* or NULL */
	RowIdMap *first_ids;		   /* for each keyless row that was updated, the ID that it had before */
	StringInfoData image;		   /* the bytes that are hashed */
	MemoryContext scratch;		   /* reset after each row */
};

struct RowIdConversion
{
	RowIdState *from;
	RowIdState *to;
	RowIdMap *new_ids; /* for each converted row's former ID, its new one */
};

RowIdState *
row_ids_create(Oid stream, TupleDesc desc, List *key)
{
	RowIdState *row_ids = palloc0(sizeof(RowIdState));
	ListCell *cell;

	row_ids->desc = desc;
	row_ids->key = key;
	row_ids->key_desc = CreateTemplateTupleDesc(list_length(key));
	foreach(cell, key)
		TupleDescCopyEntry(row_ids->key_desc, (AttrNumber) (foreach_current_index(cell) + 1), desc,
						   (AttrNumber) lfirst_int(cell));
	row_ids->folders = palloc0(list_length(key) * sizeof(KeyFolder *));
	row_ids->key_values = palloc(list_length(key) * sizeof(Datum));
	row_ids->key_nulls = palloc0(list_length(key) * sizeof(bool));
	row_ids->former_oids = former_oids_read(stream);
	row_ids->first_ids = row_id_map_create();
	row_ids->scratch = AllocSetContextCreate(CurrentMemoryContext, "row image", ALLOCSET_DEFAULT_SIZES);
	initStringInfo(&row_ids->image);
	return row_ids;
}

RowIdState *
row_ids_of_source(const StreamSource *source)
{
	RowIdState *row_ids = row_ids_create(source->stream->relid, source->desc, source->stream->key);

	for (int i = 0; i < list_length(row_ids->key); i++)
	{
		if (list_member_int(source->stream->folded_key, list_nth_int(row_ids->key, i)))
			row_ids->folders[i] = key_folder_create(TupleDescAttr(row_ids->key_desc, i));
		populate_compact_attribute(row_ids->key_desc, i);
	}
	return row_ids;
}

void
row_ids_end(RowIdState *row_ids)
{
	row_id_map_free(row_ids->first_ids);
}

static Datum *
with_former_oids(const RowIdState *row_ids, TupleDesc desc, const Datum *values, const bool *nulls)
{
	Datum *former = palloc0(desc->natts * sizeof(Datum));

	for (int i = 0; i < desc->natts; i++)
		if (!nulls[i])
			former[i] = former_oids_apply(row_ids->former_oids, TupleDescAttr(desc, i)->atttypid, values[i]);
	return former;
}

static RowId
hash_values(RowIdState *row_ids, TupleDesc desc, const Datum *values, const bool *nulls)
{
	MemoryContext caller = MemoryContextSwitchTo(row_ids->scratch);
	StringInfo image = &row_ids->image;

	image_of_row(image, desc, desc->natts, row_ids->former_oids != NULL ? with_former_oids(row_ids, desc, values, nulls) : values, nulls);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(row_ids->scratch);
	return (RowId){hash_bytes_extended((unsigned char *) image->data, image->len, 1),
				   hash_bytes_extended((unsigned char *) image->data, image->len, 2)};
}

void
row_ids_follow(RowIdState *row_ids, const LogChange *change)
{
	RowId first;

	Assert(change->kind == CHANGE_INSERT || change->kind == CHANGE_UPDATE || change->kind == CHANGE_DELETE);

	if (row_ids->key != NIL || change->kind == CHANGE_INSERT ||
		(change->kind == CHANGE_DELETE && row_id_map_is_empty(row_ids->first_ids)))
		return;
	first = row_id_map_find(row_ids->first_ids, hash_values(row_ids, row_ids->desc, change->old_values, change->old_nulls), true);
	if (change->kind != CHANGE_DELETE)
		row_id_map_put(row_ids->first_ids, hash_values(row_ids, row_ids->desc, change->new_values, change->new_nulls), first, 1);
}

/*
 * Copy a row's key into key_values.  Returns false if there is no key, or if a column of
 * it is NULL, since a unique index allows many such rows.
 */
static bool
extract_key(RowIdState *row_ids, const Datum *values, const bool *nulls)
{
	ListCell *cell;

	foreach(cell, row_ids->key)
	{
		if (nulls[lfirst_int(cell) - 1])
			return false;
		row_ids->key_values[foreach_current_index(cell)] = values[lfirst_int(cell) - 1];
	}
	return row_ids->key != NIL;
}

/* Give each value in key_values the form that all its equals have.  That lasts until the next hash_values(). */
static void
fold_key(RowIdState *row_ids)
{
	MemoryContext caller = MemoryContextSwitchTo(row_ids->scratch);

	for (int i = 0; i < row_ids->key_desc->natts; i++)
		if (row_ids->folders[i] != NULL)
			row_ids->key_values[i] = key_fold(row_ids->folders[i], row_ids->key_values[i]);
	MemoryContextSwitchTo(caller);
}

RowId
row_ids_find(RowIdState *row_ids, const Datum *values, const bool *nulls, bool is_new)
{
	RowId id;

	if (extract_key(row_ids, values, nulls))
	{
		fold_key(row_ids);
		return hash_values(row_ids, row_ids->key_desc, row_ids->key_values, row_ids->key_nulls);
	}
	id = hash_values(row_ids, row_ids->desc, values, nulls);
	return is_new ? row_id_map_find(row_ids->first_ids, id, false) : id;
}

TupleDesc
row_ids_saved_columns(void)
{
	TupleDesc desc = CreateTemplateTupleDesc(SAVED_ID_COLUMNS);

	for (AttrNumber column = 1; column <= SAVED_ID_COLUMNS; column++)
		TupleDescInitEntry(desc, column, NULL, INT8OID, -1, 0);
	return desc;
}

void
row_ids_save(const RowIdState *row_ids, Oid stream)
{
	SavedWriter *writer = saved_begin(stream, SAVED_ROW_IDS, row_ids_saved_columns());
	RowId current;
	RowId first;
	int64 copies;

	for (uint64 position = 0; (copies = row_id_map_next(row_ids->first_ids, &position, &current, &first)) > 0;)
	{
		Datum values[SAVED_ID_COLUMNS] = {UInt64GetDatum(current.high), UInt64GetDatum(current.low),
										  UInt64GetDatum(first.high), UInt64GetDatum(first.low)};
		bool nulls[SAVED_ID_COLUMNS] = {0};

		for (; copies > 0; copies--)
			saved_add(&(LogChange){.kind = CHANGE_INSERT, .new_values = values, .new_nulls = nulls}, writer);
	}
	saved_end(writer);
}

static void
load_entry(const LogChange *change, void *map)
{
	const Datum *values = change->new_values;

	row_id_map_put(map, (RowId){DatumGetUInt64(values[0]), DatumGetUInt64(values[1])},
				   (RowId){DatumGetUInt64(values[2]), DatumGetUInt64(values[3])}, 1);
}

void
row_ids_load(RowIdState *row_ids, Oid stream, Snapshot snapshot)
{
	saved_read(stream, SAVED_ROW_IDS, row_ids_saved_columns(), snapshot, load_entry, row_ids->first_ids);
}

RowIdConversion *
row_ids_begin_conversion(Oid stream, TupleDesc from, TupleDesc to)
{
	RowIdConversion *conversion = palloc(sizeof(RowIdConversion));

	*conversion = (RowIdConversion){row_ids_create(stream, from, NIL), row_ids_create(stream, to, NIL), row_id_map_create()};
	return conversion;
}

void
row_ids_convert_row(RowIdConversion *conversion, const Datum *old_values, const bool *old_nulls, const Datum *values, const bool *nulls)
{
	row_id_map_put(conversion->new_ids, row_ids_find(conversion->from, old_values, old_nulls, false),
				   row_ids_find(conversion->to, values, nulls, false), 1);
}

void
row_ids_end_conversion(RowIdConversion *conversion, Oid stream)
{
	RowId current;
	RowId first;
	int64 copies;

	row_ids_load(conversion->from, stream, NULL);
	for (uint64 position = 0; (copies = row_id_map_next(conversion->from->first_ids, &position, &current, &first)) > 0;)
		row_id_map_put(conversion->to->first_ids, row_id_map_find(conversion->new_ids, current, false),
					   row_id_map_find(conversion->new_ids, first, false), copies);
	saved_delete_part(stream, SAVED_ROW_IDS);
	row_ids_save(conversion->to, stream);
	row_ids_end(conversion->from);
	row_ids_end(conversion->to);
	row_id_map_free(conversion->new_ids);
}
