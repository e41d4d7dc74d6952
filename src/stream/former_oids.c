/*
 * former_oids.c
 *	  Keep a stream's row IDs through a restore, which gives enum values and types other OIDs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/multirangetypes.h"
#include "utils/rangetypes.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "catalog/private_table.h"
#include "catalog/version.h"
#include "stream/former_oids.h"

/* The columns of _former_oids. */
enum
{
	FORMER_RELID,
	FORMER_PRESENT,
	FORMER_OID
};

/* The fields that describe one OID in a dump. */
enum
{
	DESCRIBED_SCHEMA,
	DESCRIBED_TYPE,
	DESCRIBED_LABEL, /* empty for the type's own OID, or else "=" and an enum's label */
	DESCRIBED_OID,
	DESCRIBED_FIELDS
};

struct FormerOids
{
	List *present; /* in ascending order */
	List *former;  /* at the same positions */
};

FormerOids *
former_oids_read(Oid stream)
{
	PrivateScan *scan = private_table_scan(PRIVATE_FORMER_OIDS, stream);
	FormerOids oids = {0};
	bool has_table = version_is_current();

	while (has_table && private_table_next(scan))
	{
		oids.present = lappend_oid(oids.present, DatumGetObjectId(scan->row.values[FORMER_PRESENT]));
		oids.former = lappend_oid(oids.former, DatumGetObjectId(scan->row.values[FORMER_OID]));
	}
	private_table_end(scan);
	return oids.present != NIL ? memcpy(palloc(sizeof(oids)), &oids, sizeof(oids)) : NULL;
}

/* What came after the restore stands for itself, unless its OID is the former one of something else. */
static Oid
former_oid(const FormerOids *oids, Oid oid)
{
	const ListCell key = {.oid_value = oid};
	const ListCell *found;

	if (oids == NULL || oid < FirstNormalObjectId)
		return oid;
	found = bsearch(&key, list_head(oids->present), list_length(oids->present), sizeof(ListCell),
					(int (*)(const void *, const void *)) list_oid_cmp);
	if (found != NULL)
		return list_nth_oid(oids->former, list_cell_number(oids->present, found));
	return list_member_oid(oids->former, oid) ? ~oid : oid;
}

/* An image has a composite value's fields and not its type, which must stay in order to find them. */
static Datum
apply_to_composite(const FormerOids *oids, Datum value)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(value);
	TupleDesc desc = lookup_rowtype_tupdesc_copy(HeapTupleHeaderGetTypeId(header), HeapTupleHeaderGetTypMod(header));
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	Datum *values = palloc(desc->natts * sizeof(Datum));
	bool *nulls = palloc(desc->natts * sizeof(bool));

	heap_deform_tuple(&tuple, desc, values, nulls);
	for (int i = 0; i < desc->natts; i++)
	{
		nulls[i] |= TupleDescAttr(desc, i)->attisdropped;
		if (!nulls[i])
			values[i] = former_oids_apply(oids, TupleDescAttr(desc, i)->atttypid, values[i]);
	}
	return HeapTupleGetDatum(heap_form_tuple(desc, values, nulls));
}

static Datum
apply_to_array(const FormerOids *oids, Datum value)
{
	ArrayType *array = DatumGetArrayTypeP(value);
	Oid element = ARR_ELEMTYPE(array);
	const TypeCacheEntry *type = lookup_type_cache(element, 0);
	Datum *values;
	bool *nulls;
	int count;

	deconstruct_array(array, element, type->typlen, type->typbyval, type->typalign, &values, &nulls, &count);
	for (int i = 0; i < count; i++)
		if (!nulls[i])
			values[i] = former_oids_apply(oids, element, values[i]);
	return PointerGetDatum(construct_md_array(values, nulls, ARR_NDIM(array), ARR_DIMS(array), ARR_LBOUND(array),
											  type_is_rowtype(element) ? element : former_oid(oids, element),
											  type->typlen, type->typbyval, type->typalign));
}

/* The bounds of a range follow its type's OID, and its flags come last. */
static Datum
apply_to_range(const FormerOids *oids, Oid type, Datum value)
{
	RangeType *range = DatumGetRangeTypePCopy(value);
	Oid *bounds = (Oid *) (range + 1);

	for (Size i = 0; type_is_enum(getBaseType(get_range_subtype(type))) && i < (VARSIZE(range) - sizeof(RangeType)) / sizeof(Oid); i++)
		bounds[i] = former_oid(oids, bounds[i]);
	range->rangetypid = former_oid(oids, range->rangetypid);
	return PointerGetDatum(range);
}

Datum
former_oids_apply(const FormerOids *oids, Oid type, Datum value)
{
	MultirangeType *multirange;

	check_stack_depth();
	type = type >= FirstNormalObjectId ? getBaseType(type) : type;
	if (type < FirstNormalObjectId)
		return value;
	if (type_is_enum(type))
		return ObjectIdGetDatum(former_oid(oids, DatumGetObjectId(value)));
	if (type_is_rowtype(type))
		return apply_to_composite(oids, value);
	if (type_is_array(type))
		return apply_to_array(oids, value);
	if (type_is_range(type))
		return apply_to_range(oids, type, value);
	if (!type_is_multirange(type))
		return value;
	multirange = DatumGetMultirangeTypePCopy(value);
	multirange->multirangetypid = former_oid(oids, multirange->multirangetypid);
	return PointerGetDatum(multirange);
}

/* Add a type that is not built in to a list, and those that it is made of. */
static List *
add_type(List *types, Oid type)
{
	check_stack_depth();
	if (type < FirstNormalObjectId || list_member_oid(types, type))
		return types;
	types = add_type(lappend_oid(types, type), getBaseType(type));
	types = add_type(add_type(types, get_element_type(type)), get_range_subtype(type));
	if (get_typtype(type) == TYPTYPE_COMPOSITE)
	{
		TupleDesc desc = lookup_rowtype_tupdesc_copy(type, -1);

		for (int i = 0; i < desc->natts; i++)
			types = add_type(types, TupleDescAttr(desc, i)->atttypid);
	}
	return types;
}

static List *
describe_type(const FormerOids *oids, Oid type)
{
	HeapTuple row = SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(type));
	CatCList *labels;
	List *fields;

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for type %u", type);
	fields = list_make4(get_namespace_name(((Form_pg_type) GETSTRUCT(row))->typnamespace), NameStr(((Form_pg_type) GETSTRUCT(row))->typname),
						"", psprintf("%u", former_oid(oids, type)));
	labels = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));
	for (int i = 0; i < labels->n_members; i++)
	{
		const FormData_pg_enum *label = (Form_pg_enum) GETSTRUCT(&labels->members[i]->tuple);

		fields = list_concat(fields, list_make4(linitial(fields), lsecond(fields), psprintf("=%s", NameStr(label->enumlabel)),
												psprintf("%u", former_oid(oids, label->oid))));
	}
	ReleaseSysCacheList(labels);
	return fields;
}

List *
former_oids_describe(Oid stream, TupleDesc desc)
{
	const FormerOids *oids = former_oids_read(stream);
	List *types = NIL;
	List *fields = NIL;
	ListCell *cell;

	for (int i = 0; i < desc->natts; i++)
		types = add_type(types, TupleDescAttr(desc, i)->atttypid);
	foreach(cell, types)
		fields = list_concat(fields, describe_type(oids, lfirst_oid(cell)));
	return fields;
}

/* The present OID of what the fields from "first" on describe, or InvalidOid. */
static Oid
find_described(List *fields, int first)
{
	const char *name = list_nth(fields, first + DESCRIBED_TYPE);
	const char *label = list_nth(fields, first + DESCRIBED_LABEL);
	Oid type;

	if (strlen(name) >= NAMEDATALEN || strlen(label) > NAMEDATALEN)
		return InvalidOid;
	type = GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(name),
						   ObjectIdGetDatum(get_namespace_oid(list_nth(fields, first + DESCRIBED_SCHEMA), true)));
	return *label == '\0' ? type : GetSysCacheOid2(ENUMTYPOIDNAME, Anum_pg_enum_oid, ObjectIdGetDatum(type), CStringGetDatum(label + 1));
}

void
former_oids_store(Oid stream, List *fields)
{
	former_oids_forget(stream);
	for (int first = 0; first + DESCRIBED_FIELDS <= list_length(fields); first += DESCRIBED_FIELDS)
	{
		PrivateRow row = {0};

		row.values[FORMER_RELID] = ObjectIdGetDatum(stream);
		row.values[FORMER_PRESENT] = ObjectIdGetDatum(find_described(fields, first));
		row.values[FORMER_OID] = ObjectIdGetDatum(atooid(list_nth(fields, first + DESCRIBED_OID)));
		if (OidIsValid(DatumGetObjectId(row.values[FORMER_PRESENT])))
			private_table_insert(PRIVATE_FORMER_OIDS, &row);
	}
}

void
former_oids_forget(Oid stream)
{
	if (version_is_current())
		private_table_delete_all(PRIVATE_FORMER_OIDS, stream);
}
