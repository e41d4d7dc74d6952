/*
 * image.c
 *	  The binary image of a row: what decides whether two rows are the same.
 *
 * An image has, for each column that is not dropped, a byte that says whether the value is
 * NULL, and then the value's bytes if it is not.  A value of variable length is detoasted,
 * and preceded by its length.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/tupmacs.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "delta/image.h"

PG_FUNCTION_INFO_V1(dt_row_hash);
PG_FUNCTION_INFO_V1(dt_row_image);

static void append_columns(StringInfo image, TupleDesc desc, int ncolumns,
						   const Datum *values, const bool *nulls);

static void
append_counted(StringInfo image, const char *data, int32 length)
{
	appendBinaryStringInfoNT(image, (const char *) &length, sizeof(length));
	appendBinaryStringInfoNT(image, data, length);
}

static void
append_composite(StringInfo image, Datum value)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(value);
	TupleDesc desc = lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header),
											HeapTupleHeaderGetTypMod(header));
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	Datum *values = palloc(desc->natts * sizeof(Datum));
	bool *nulls = palloc(desc->natts * sizeof(bool));

	check_stack_depth();
	heap_deform_tuple(&tuple, desc, values, nulls);
	append_columns(image, desc, desc->natts, values, nulls);
	ReleaseTupleDesc(desc);
}

static void
append_composite_array(StringInfo image, Datum value)
{
	ArrayType *array = DatumGetArrayTypeP(value);
	Datum *elements;
	bool *nulls;
	int count;

	/* The lower bounds follow the dimensions. */
	append_counted(image, (const char *) ARR_DIMS(array), 2 * ARR_NDIM(array) * sizeof(int));
	deconstruct_array(array, ARR_ELEMTYPE(array), -1, false, TYPALIGN_DOUBLE,
					  &elements, &nulls, &count);
	for (int i = 0; i < count; i++)
	{
		appendStringInfoCharMacro(image, nulls[i]);
		if (!nulls[i])
			append_composite(image, elements[i]);
	}
}

/*
 * Append a composite value, or an array of those, field by field.  Returns false for any
 * other type.  The value's own bytes will not do: its fields may be compressed in one copy
 * and not in another, and its header can have a typmod that only one process knows.
 */
static bool
append_if_composite(StringInfo image, Oid type, Datum value)
{
	Oid base = getBaseType(type);
	Oid element = get_element_type(base);

	if (type_is_rowtype(base))
		append_composite(image, value);
	else if (OidIsValid(element) && type_is_rowtype(element))
		append_composite_array(image, value);
	else
		return false;
	return true;
}

/*
 * Composite types and their arrays are always aligned as doubles, which spares most values
 * a catalog lookup.
 */
static void
append_value(StringInfo image, const FormData_pg_attribute *column, Datum value)
{
	if (column->attbyval)
	{
		Datum bytes;

		store_att_byval(&bytes, value, column->attlen);
		appendBinaryStringInfoNT(image, (const char *) &bytes, column->attlen);
	}
	else if (column->attlen == -2 || column->atttypid == NAMEOID)
		append_counted(image, DatumGetCString(value), strlen(DatumGetCString(value)));
	else if (column->attlen > 0)
		appendBinaryStringInfoNT(image, DatumGetPointer(value), column->attlen);
	else if (column->attalign != TYPALIGN_DOUBLE ||
			 !append_if_composite(image, column->atttypid, value))
	{
		struct varlena *plain = PG_DETOAST_DATUM_PACKED(value);

		append_counted(image, VARDATA_ANY(plain), VARSIZE_ANY_EXHDR(plain));
	}
}

static void
append_columns(StringInfo image, TupleDesc desc, int ncolumns,
			   const Datum *values, const bool *nulls)
{
	for (int i = 0; i < ncolumns; i++)
	{
		const FormData_pg_attribute *column = TupleDescAttr(desc, i);

		if (column->attisdropped)
			continue;
		appendStringInfoCharMacro(image, nulls[i]);
		if (!nulls[i])
			append_value(image, column, values[i]);
	}
}

void
image_of_row(StringInfo image, TupleDesc desc, int ncolumns,
			 const Datum *values, const bool *nulls)
{
	Assert(ncolumns <= desc->natts);
	resetStringInfo(image);
	append_columns(image, desc, ncolumns, values, nulls);
}

bool
image_equal(const StringInfoData *a, const StringInfoData *b)
{
	return a->len == b->len && memcmp(a->data, b->data, a->len) == 0;
}

int64
image_hash(const StringInfoData *image)
{
	return (int64) hash_bytes_extended((const unsigned char *) image->data, image->len, 0);
}

/* The bits that count of a datum that is passed by value, whose sign may or may not have been extended. */
static inline uint64
significant_bits(const FormData_pg_attribute *column, Datum value)
{
	Assert(column->attbyval && column->attlen > 0 && column->attlen <= (int) sizeof(uint64));
	return (uint64) value << (BITS_PER_BYTE * (sizeof(uint64) - column->attlen));
}

/* Bytes that stand for the image of a value that is passed by reference, if possible without a copy. */
static inline StringInfoData
bytes_of(const FormData_pg_attribute *column, Datum value)
{
	StringInfoData bytes = {.data = DatumGetPointer(value), .len = column->attlen};

	Assert(!column->attbyval);
	if (column->attlen == -1 && column->attalign != TYPALIGN_DOUBLE)
	{
		if (VARATT_IS_EXTERNAL(bytes.data) || VARATT_IS_COMPRESSED(bytes.data))
			bytes.data = (char *) PG_DETOAST_DATUM_PACKED(value);
		bytes.len = VARSIZE_ANY_EXHDR(bytes.data);
		bytes.data = VARDATA_ANY(bytes.data);
	}
	else if (column->attlen < 0 || column->atttypid == NAMEOID)
	{
		initStringInfo(&bytes);
		append_value(&bytes, column, value);
	}
	return bytes;
}

int64
image_quick_hash(TupleDesc desc, int ncolumns, const Datum *values, const bool *nulls)
{
	uint64 hash = 0;

	for (int i = 0; i < ncolumns; i++)
	{
		const FormData_pg_attribute *column = TupleDescAttr(desc, i);

		if (nulls[i])
			hash++;
		else if (column->attbyval)
			hash ^= significant_bits(column, values[i]);
		else
		{
			StringInfoData bytes = bytes_of(column, values[i]);

			hash ^= image_hash(&bytes);
		}

		/* Multiplying by an odd number spreads bits upwards, and folding brings them down. */
		hash = (hash ^ (hash >> 32)) * UINT64CONST(0x9E3779B97F4A7C15);
		hash ^= hash >> 29;
	}
	return (int64) hash;
}

bool
image_same_value(const FormData_pg_attribute *column, Datum a, Datum b)
{
	StringInfoData a_bytes;
	StringInfoData b_bytes;

	if (column->attbyval)
		return significant_bits(column, a) == significant_bits(column, b);
	a_bytes = bytes_of(column, a);
	b_bytes = bytes_of(column, b);
	return image_equal(&a_bytes, &b_bytes);
}

bool
image_same_row(TupleDesc desc, int ncolumns, const Datum *a, const bool *a_nulls, const Datum *b, const bool *b_nulls)
{
	for (int i = 0; i < ncolumns; i++)
		if (a_nulls[i] != b_nulls[i] || (!a_nulls[i] && !image_same_value(TupleDescAttr(desc, i), a[i], b[i])))
			return false;
	return true;
}

/* The types of a variadic call's arguments, kept for the life of the call site. */
static TupleDesc
argument_types(FunctionCallInfo fcinfo)
{
	FmgrInfo *function = fcinfo->flinfo;

	if (function->fn_extra == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(function->fn_mcxt);
		TupleDesc desc = CreateTemplateTupleDesc(PG_NARGS());

		for (int i = 0; i < PG_NARGS(); i++)
			TupleDescInitEntry(desc, i + 1, NULL, get_fn_expr_argtype(function, i), -1, 0);
		function->fn_extra = desc;
		MemoryContextSwitchTo(caller);
	}
	return function->fn_extra;
}

static void
append_arguments(StringInfo image, FunctionCallInfo fcinfo)
{
	Datum values[FUNC_MAX_ARGS];
	bool nulls[FUNC_MAX_ARGS];
	int count = PG_NARGS();

	for (int i = 0; i < count; i++)
	{
		values[i] = PG_GETARG_DATUM(i);
		nulls[i] = PG_ARGISNULL(i);
	}
	append_columns(image, argument_types(fcinfo), count, values, nulls);
}

/* SQL: row_hash(VARIADIC "any"), the hash of the image of the arguments. */
Datum
dt_row_hash(PG_FUNCTION_ARGS)
{
	StringInfoData image;
	int64 hash;

	initStringInfo(&image);
	append_arguments(&image, fcinfo);
	hash = image_hash(&image);
	pfree(image.data);
	PG_RETURN_INT64(hash);
}

/* SQL: row_image(VARIADIC "any"), the image of the arguments as a bytea. */
Datum
dt_row_image(PG_FUNCTION_ARGS)
{
	StringInfoData image;

	initStringInfo(&image);
	appendStringInfoSpaces(&image, VARHDRSZ);
	append_arguments(&image, fcinfo);
	SET_VARSIZE(image.data, image.len);
	PG_RETURN_BYTEA_P(image.data);
}
