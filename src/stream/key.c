/*
 * key.c
 *	  Compare the keys of a stream's rows as its source does.
 *
 * Under most types, equal keys have the same bytes, and so the same row ID.  Under citext,
 * numeric, a nondeterministic collation and some others, an update can respell a key and
 * leave it equal.  A consumer's MERGE must get that as an update.  So such keys are
 * compared by the operator classes and collations of the source's unique index, or by the
 * columns' own if no index has the key.
 */
#include "postgres.h"

#include <math.h>

#include "access/genam.h"
#include "access/nbtree.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/sortsupport.h"
#include "utils/typcache.h"

#include "stream/key.h"

/* How one column of a key is compared. */
typedef struct KeyColumn
{
	AttrNumber position; /* in the stream, from 1 */
	Oid family;			 /* a B-tree operator family, or InvalidOid if the type has none */
	Oid type;			 /* the input type of that family's operators */
	Oid collation;
} KeyColumn;

struct KeyOrder
{
	int count;
	Oid *operators;				 /* "<" for each column */
	SortSupportData *comparison; /* for each column */
};

struct KeyFolder
{
	Oid type; /* the column's base type */
	Oid collation;
	FmgrInfo *hash; /* if not NULL, a value is folded to two of its hashes */
};

/* The comparison that a column has by its type and collation. */
static KeyColumn
own_comparison(const FormData_pg_attribute *column, int position)
{
	const TypeCacheEntry *type = lookup_type_cache(getBaseType(column->atttypid), TYPECACHE_BTREE_OPFAMILY);

	return (KeyColumn){(AttrNumber) position, type->btree_opf, type->btree_opintype, column->attcollation};
}

static bool
equal_means_identical(const KeyColumn *column)
{
	Oid function = get_opfamily_proc(column->family, column->type, column->type, BTEQUALIMAGE_PROC);

	/* That function overlooks the trailing spaces of "character". */
	return column->type != BPCHAROID && OidIsValid(function) &&
		   DatumGetBool(OidFunctionCall1Coll(function, column->collation, ObjectIdGetDatum(column->type)));
}

/* If a unique index has just the columns of the key, store its comparisons in "columns" and return true. */
static bool
take_index_comparisons(const Stream *stream, List *key, Relation index, KeyColumn *columns)
{
	const FormData_pg_index *form = index->rd_index;

	if (!form->indisunique || !form->indisvalid || index->rd_rel->relam != BTREE_AM_OID ||
		form->indnkeyatts != list_length(key) || RelationGetIndexPredicate(index) != NIL)
		return false;
	for (int i = 0; i < form->indnkeyatts; i++)
		if (form->indkey.values[i] != list_nth_int(stream->columns, list_nth_int(key, i) - 1))
			return false;
	for (int i = 0; i < form->indnkeyatts; i++)
		columns[i] = (KeyColumn){columns[i].position, index->rd_opfamily[i], index->rd_opcintype[i], index->rd_indcollation[i]};
	return true;
}

/* The comparison of each column of a key.  As when the key was chosen, the primary key wins, and else the first index. */
static KeyColumn *
find_comparisons(const StreamSource *source, List *key)
{
	KeyColumn *columns = palloc(list_length(key) * sizeof(KeyColumn));
	bool found = false;
	Relation table;
	ListCell *cell;

	foreach(cell, key)
		columns[foreach_current_index(cell)] = own_comparison(TupleDescAttr(source->desc, lfirst_int(cell) - 1), lfirst_int(cell));
	if (source->plan != NULL || key == NIL)
		return columns;
	table = table_open(source->stream->source, AccessShareLock);
	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (!found || index->rd_index->indisprimary)
			found |= take_index_comparisons(source->stream, key, index, columns);
		index_close(index, AccessShareLock);
	}
	table_close(table, NoLock);
	return columns;
}

KeyOrder *
key_order_create(const StreamSource *source)
{
	int count = list_length(source->stream->key);
	const KeyColumn *columns = find_comparisons(source, source->stream->key);
	bool bytes_suffice = true;
	KeyOrder *order;

	for (int i = 0; i < count; i++)
	{
		if (!OidIsValid(columns[i].family))
			return NULL;
		bytes_suffice = bytes_suffice && equal_means_identical(&columns[i]);
	}
	if (bytes_suffice)
		return NULL;

	order = palloc(sizeof(KeyOrder));
	*order = (KeyOrder){count, palloc(count * sizeof(Oid)), palloc0(count * sizeof(SortSupportData))};
	for (int i = 0; i < count; i++)
	{
		order->operators[i] = get_opfamily_member(columns[i].family, columns[i].type, columns[i].type, BTLessStrategyNumber);
		order->comparison[i].ssup_cxt = CurrentMemoryContext;
		order->comparison[i].ssup_collation = columns[i].collation;
		order->comparison[i].ssup_attno = columns[i].position;
		PrepareSortSupportFromOrderingOp(order->operators[i], &order->comparison[i]);
	}
	return order;
}

bool
key_has_null(const KeyOrder *order, const bool *nulls)
{
	for (int i = 0; i < order->count; i++)
		if (nulls[order->comparison[i].ssup_attno - 1])
			return true;
	return false;
}

bool
key_equal(const KeyOrder *order, const Datum *a, const Datum *b)
{
	for (SortSupport column = order->comparison; column < order->comparison + order->count; column++)
		if (ApplySortComparator(a[column->ssup_attno - 1], false, b[column->ssup_attno - 1], false, column) != 0)
			return false;
	return true;
}

Tuplesortstate *
key_sort_begin(const KeyOrder *order, TupleDesc desc)
{
	int count = order->count + 1;
	AttrNumber *positions = palloc(count * sizeof(AttrNumber));
	Oid *operators = palloc(count * sizeof(Oid));
	Oid *collations = palloc0(count * sizeof(Oid));

	for (int i = 0; i < order->count; i++)
	{
		positions[i] = order->comparison[i].ssup_attno;
		operators[i] = order->operators[i];
		collations[i] = order->comparison[i].ssup_collation;
	}
	positions[order->count] = (AttrNumber) desc->natts;
	operators[order->count] = get_commutator(Int8LessOperator);
	return tuplesort_begin_heap(desc, count, positions, operators, collations, palloc0(count * sizeof(bool)), work_mem, NULL, TUPLESORT_NONE);
}

static bool
is_deterministic(Oid collation)
{
	return !OidIsValid(collation) || get_collation_isdeterministic(collation);
}

List *
key_columns_with_own_equality(const StreamSource *source, List *key)
{
	const KeyColumn *columns = find_comparisons(source, key);
	List *positions = NIL;

	for (const KeyColumn *column = columns; column < columns + list_length(key); column++)
	{
		KeyColumn own = own_comparison(TupleDescAttr(source->desc, column->position - 1), column->position);

		if (column->family == own.family &&
			(column->collation == own.collation || (is_deterministic(column->collation) && is_deterministic(own.collation))))
			positions = lappend_int(positions, column->position);
	}
	return positions;
}

/*
 * The hashes of strings and intervals tell unequal values apart.  Those of other types may not:
 * that of numeric, which arrays and jsonb use too, leaves out the sign.
 */
static FmgrInfo *
find_faithful_hash(const FormData_pg_attribute *column, Oid base_type)
{
	KeyColumn own = own_comparison(column, 0);
	TypeCacheEntry *type = lookup_type_cache(base_type, TYPECACHE_EQ_OPR | TYPECACHE_HASH_EXTENDED_PROC_FINFO);
	char category;
	bool is_preferred;

	get_type_category_preferred(base_type, &category, &is_preferred);
	if ((category != TYPCATEGORY_STRING && base_type != INTERVALOID) || !OidIsValid(own.family) ||
		!OidIsValid(type->hash_extended_proc) || equal_means_identical(&own))
		return NULL;
	return &type->hash_extended_proc_finfo;
}

KeyFolder *
key_folder_create(Form_pg_attribute column)
{
	int32 modifier = column->atttypmod;
	KeyFolder folder = {getBaseTypeAndTypmod(column->atttypid, &modifier), column->attcollation};

	/* A declared scale or length leaves each value one spelling. */
	if (folder.type == NUMERICOID || (folder.type == BPCHAROID && is_deterministic(folder.collation)))
	{
		if (modifier >= 0)
			return NULL;
	}
	else if (folder.type != FLOAT4OID && folder.type != FLOAT8OID)
	{
		folder.hash = find_faithful_hash(column, folder.type);
		if (folder.hash == NULL)
			return NULL;
		column->atttypid = BYTEAOID;
		get_typlenbyvalalign(BYTEAOID, &column->attlen, &column->attbyval, &column->attalign);
	}
	return memcpy(palloc(sizeof(KeyFolder)), &folder, sizeof(KeyFolder));
}

static Datum
fold_by_hash(const KeyFolder *folder, Datum value)
{
	uint64 hashes[2];

	for (size_t i = 0; i < lengthof(hashes); i++)
		hashes[i] = DatumGetUInt64(FunctionCall2Coll(folder->hash, folder->collation, value, UInt64GetDatum(i + 1)));
	return PointerGetDatum(cstring_to_text_with_len((const char *) hashes, sizeof(hashes)));
}

/* Adding zero turns a negative zero into a positive one. */
Datum
key_fold(const KeyFolder *folder, Datum value)
{
	if (folder->hash != NULL)
		return fold_by_hash(folder, value);
	if (folder->type == NUMERICOID)
		return DirectFunctionCall1(numeric_trim_scale, value);
	if (folder->type == BPCHAROID)
		return DirectFunctionCall1(rtrim1, value);
	if (folder->type == FLOAT4OID)
		return Float4GetDatum(isnan(DatumGetFloat4(value)) ? get_float4_nan() : DatumGetFloat4(value) + 0.0F);
	return Float8GetDatum(isnan(DatumGetFloat8(value)) ? get_float8_nan() : DatumGetFloat8(value) + 0.0);
}
