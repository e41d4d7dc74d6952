/*
 * accumulator.c
 *	  The running state of one aggregate in one group.
 *
 * Between refreshes the state is the result itself and a tally of the rest.
 * A removal is always of a row from before, since changes are consolidated.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#include "delta/image.h"
#include "delta/operators/accumulator.h"
#include "delta/state_table.h"

/*
 * A sum counts its values by class.  NaN and the infinities cannot be
 * subtracted, so each is a class and stays out of the total.  The class of a
 * finite numeric is its scale, since a sum has the greatest of those.
 */
#define CLASS_NAN (-1)
#define CLASS_INFINITY (-2)
#define CLASS_NEGATIVE_INFINITY (-3)

typedef struct ValueClass
{
	int32 id;
	int64 count;
} ValueClass;

Accumulator *
accumulator_new(DeltaProgram *program, AccumulatorKind kind, Column *argument, Oid sort_operator)
{
	Accumulator *accumulator = palloc(sizeof(Accumulator));

	accumulator->kind = kind;
	accumulator->argument = argument;
	accumulator->sort_operator = sort_operator;
	accumulator->result = kind == ACCUMULATE_COUNT ? column_new(program, INT8OID, -1, InvalidOid)
												   : column_new(program, argument->paramtype, -1, argument->paramcollid);
	return accumulator;
}

static const FormData_pg_attribute *
type_of(const Folder *folder)
{
	return TupleDescAttr(folder->desc, 0);
}

static void
choose_arithmetic(Folder *folder)
{
	static const struct
	{
		Oid type;
		PGFunction plus;
		PGFunction minus;
	} arithmetic[] = {
		{INT8OID, int8pl, int8mi},
		{NUMERICOID, numeric_add, numeric_sub},
		{MONEYOID, cash_pl, cash_mi},
		{INTERVALOID, interval_pl, interval_mi},
	};

	for (size_t i = 0; i < lengthof(arithmetic); i++)
	{
		if (arithmetic[i].type != getBaseType(type_of(folder)->atttypid))
			continue;
		folder->plus = arithmetic[i].plus;
		folder->minus = arithmetic[i].minus;
		return;
	}
	elog(ERROR, "no running sum for type %u", type_of(folder)->atttypid);
}

void
folder_init(Folder *folder, const FolderSpec *spec)
{
	*folder = (Folder){.spec = *spec, .desc = CreateTemplateTupleDesc(1)};
	TupleDescInitEntry(folder->desc, 1, NULL, spec->type, -1, 0);
	if (spec->kind == ACCUMULATE_SUM)
		choose_arithmetic(folder);
	if (spec->kind == ACCUMULATE_FIRST)
	{
		folder->order.ssup_cxt = CurrentMemoryContext;
		folder->order.ssup_collation = spec->collation;
		PrepareSortSupportFromOrderingOp(spec->sort_operator, &folder->order);
	}
}

static Datum
copy_value(const Folder *folder, Datum value)
{
	return datumCopy(value, type_of(folder)->attbyval, type_of(folder)->attlen);
}

static void
replace_value(const Folder *folder, Datum *place, Datum value, MemoryContext memory)
{
	MemoryContext caller = MemoryContextSwitchTo(memory);

	if (!type_of(folder)->attbyval && DatumGetPointer(*place) != NULL)
		pfree(DatumGetPointer(*place));
	*place = copy_value(folder, value);
	MemoryContextSwitchTo(caller);
}

void
fold_save_value(const Folder *folder, Datum value, StringInfo tally)
{
	Size size = datumEstimateSpace(value, false, type_of(folder)->attbyval, type_of(folder)->attlen);
	char *bytes = palloc(size);
	char *end = bytes;

	datumSerialize(value, false, type_of(folder)->attbyval, type_of(folder)->attlen, &end);
	pq_sendint32(tally, size);
	pq_sendbytes(tally, bytes, size);
}

Datum
fold_restore_value(StringInfo tally)
{
	char *bytes = unconstify(char *, pq_getmsgbytes(tally, pq_getmsgint(tally, sizeof(int32))));
	bool isnull;

	return datumRestore(&bytes, &isnull);
}

/* Sums */

bool
folder_sums_numerics(const Folder *folder)
{
	return folder->plus == numeric_add;
}

static Datum
zero(const Folder *folder)
{
	if (folder_sums_numerics(folder))
		return NumericGetDatum(int64_to_numeric(0));
	return folder->plus == interval_pl ? PointerGetDatum(palloc0(sizeof(Interval))) : Int64GetDatum(0);
}

static int32
class_of(const Folder *folder, Datum value)
{
	if (folder_sums_numerics(folder))
	{
		Numeric number = DatumGetNumeric(value);

		if (numeric_is_nan(number))
			return CLASS_NAN;
		if (!numeric_is_inf(number))
			return DatumGetInt32(DirectFunctionCall1(numeric_scale, NumericGetDatum(number)));
		return DatumGetBool(DirectFunctionCall2(numeric_gt, value, zero(folder))) ? CLASS_INFINITY : CLASS_NEGATIVE_INFINITY;
	}
	if (folder->plus == interval_pl && !DatumGetBool(DirectFunctionCall1(interval_finite, value)))
		return DatumGetIntervalP(value)->month > 0 ? CLASS_INFINITY : CLASS_NEGATIVE_INFINITY;
	return 0;
}

static Datum
value_of_class(const Folder *folder, int32 id)
{
	static const char *const names[] = {"NaN", "infinity", "-infinity"};

	return DirectFunctionCall3(folder_sums_numerics(folder) ? numeric_in : interval_in, CStringGetDatum(names[-id - 1]),
							   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
}

static void
count_class(Fold *fold, int32 id, int64 weight, MemoryContext memory)
{
	MemoryContext caller;
	ValueClass *class;
	ListCell *cell;

	foreach(cell, fold->classes)
	{
		class = lfirst(cell);
		if (class->id == id)
		{
			class->count += weight;
			return;
		}
	}
	caller = MemoryContextSwitchTo(memory);
	class = palloc(sizeof(ValueClass));
	*class = (ValueClass){id, weight};
	fold->classes = lappend(fold->classes, class);
	MemoryContextSwitchTo(caller);
}

static void
count_values(const Folder *folder, Fold *fold, int32 class, int64 weight, MemoryContext memory)
{
	if (fold->classes == NIL)
		replace_value(folder, &fold->total, zero(folder), memory);
	count_class(fold, class, weight, memory);
	fold->count += weight;
}

bool
fold_count_addend(const Folder *folder, Fold *fold, Datum value, int64 weight, MemoryContext memory)
{
	int32 class = class_of(folder, value);

	count_values(folder, fold, class, weight, memory);
	return class >= 0;
}

static void
sum_add(const Folder *folder, Fold *fold, Datum value, int64 weight, MemoryContext memory)
{
	PGFunction apply = weight > 0 ? folder->plus : folder->minus;
	Datum total;

	if (folder_sums_numerics(folder))
		value = PointerGetDatum(PG_DETOAST_DATUM(value));
	if (!fold_count_addend(folder, fold, value, weight, memory))
		return;

	/* Multiply by doubling, which needs no more of a type than that it adds. */
	total = fold->total;
	for (uint64 times = weight > 0 ? weight : -weight; times > 0; times /= 2)
	{
		if (times % 2 == 1)
			total = DirectFunctionCall2(apply, total, value);
		if (times > 1)
			value = DirectFunctionCall2(folder->plus, value, value);
	}
	replace_value(folder, &fold->total, total, memory);
}

static void
sum_merge(const Folder *folder, Fold *fold, const Fold *part, MemoryContext memory)
{
	bool is_first = fold->classes == NIL;
	ListCell *cell;

	foreach(cell, part->classes)
		count_values(folder, fold, ((ValueClass *) lfirst(cell))->id, ((ValueClass *) lfirst(cell))->count, memory);
	replace_value(folder, &fold->total, is_first ? part->total : DirectFunctionCall2(folder->plus, fold->total, part->total),
				  memory);
}

static void
sum_load(const Folder *folder, Fold *fold, Datum result, bool isnull, StringInfo tally)
{
	bool finite = true;

	for (int classes = pq_getmsgint(tally, sizeof(int32)); classes > 0; classes--)
	{
		int32 id = pq_getmsgint(tally, sizeof(int32));
		int64 count = pq_getmsgint64(tally);

		count_class(fold, id, count, CurrentMemoryContext);
		fold->count += count;
		finite &= id >= 0;
	}
	if (!finite)
		result = fold_restore_value(tally);
	if (!isnull)
		fold->total = copy_value(folder, result);
}

static Datum
sum_finish(const Folder *folder, Fold *fold, StringInfo tally)
{
	Datum result = fold->total;
	int32 scale = 0;
	bool finite = true;
	ListCell *cell;

	foreach(cell, fold->classes)
		if (((ValueClass *) lfirst(cell))->count == 0)
			fold->classes = foreach_delete_current(fold->classes, cell);
	pq_sendint32(tally, list_length(fold->classes));
	foreach(cell, fold->classes)
	{
		ValueClass *class = lfirst(cell);

		if (class->count < 0)
			state_table_contradicted();
		pq_sendint32(tally, class->id);
		pq_sendint64(tally, class->count);
		scale = Max(scale, class->id);
		if (class->id < 0)
			result = DirectFunctionCall2(folder->plus, result, value_of_class(folder, class->id));
		finite &= class->id >= 0;
	}
	if (!finite)
		fold_save_value(folder, fold->total, tally);
	else if (folder_sums_numerics(folder) && fold->count > 0)
		result = DirectFunctionCall2(numeric_round, result, Int32GetDatum(scale));
	return result;
}

/* Extremes */

static int
compare_values(Folder *folder, Datum a, Datum b)
{
	return folder->spec.kind == ACCUMULATE_ANY ? 0 : ApplySortComparator(a, false, b, false, &folder->order);
}

static bool
same_image(const Folder *folder, Datum a, Datum b)
{
	return image_same_value(type_of(folder), a, b);
}

static void
extreme_add(Folder *folder, Fold *fold, Datum value, int64 weight, MemoryContext memory)
{
	int order;

	if (fold->had_old && compare_values(folder, value, fold->old.value) == 0 && same_image(folder, value, fold->old.value))
	{
		fold->old.copies += weight;
		return;
	}
	if (weight < 0)
		return;

	order = fold->added_count == 0 ? -1 : compare_values(folder, value, fold->added.value);
	fold->added_count += weight;
	if (order < 0)
	{
		replace_value(folder, &fold->added.value, value, memory);
		fold->added.copies = weight;
	}
	else if (order == 0 && same_image(folder, value, fold->added.value))
		fold->added.copies += weight;
}

/* NULL if the extreme left, and rows from before may hold the next. */
static const Candidate *
extreme_finish(Folder *folder, const Fold *fold)
{
	int order;

	if (fold->added_count == fold->count)
		return &fold->added;
	if (!fold->had_old)
		state_table_contradicted();
	order = fold->added_count == 0 ? 1 : compare_values(folder, fold->added.value, fold->old.value);
	if (fold->old.copies > 0)
		return order < 0 ? &fold->added : &fold->old;
	return order <= 0 ? &fold->added : NULL;
}

/* Any accumulator */

/* "fold" is all zeros, which is also the state of a new group. */
void
fold_load(const Folder *folder, Fold *fold, Datum result, bool isnull, StringInfo tally)
{
	if (folder->spec.kind == ACCUMULATE_COUNT)
		fold->count = DatumGetInt64(result);
	else if (folder->spec.kind == ACCUMULATE_SUM)
		sum_load(folder, fold, result, isnull, tally);
	else
	{
		fold->count = pq_getmsgint64(tally);
		fold->old.copies = pq_getmsgint64(tally);
		fold->had_old = !isnull;
		fold->old.value = isnull ? 0 : copy_value(folder, result);
	}
}

void
fold_add(Folder *folder, Fold *fold, Datum value, int64 weight, MemoryContext memory)
{
	if (folder->spec.kind == ACCUMULATE_SUM)
	{
		sum_add(folder, fold, value, weight, memory);
		return;
	}
	fold->count += weight;
	if (folder->spec.kind != ACCUMULATE_COUNT)
		extreme_add(folder, fold, value, weight, memory);
}

/* "fold" is of a new group, and "part" has at least one value unless it is a count. */
void
fold_merge(Folder *folder, Fold *fold, const Fold *part, MemoryContext memory)
{
	if (folder->spec.kind == ACCUMULATE_SUM)
	{
		sum_merge(folder, fold, part, memory);
		return;
	}
	fold->count += part->count;
	if (folder->spec.kind != ACCUMULATE_COUNT)
	{
		extreme_add(folder, fold, part->old.value, part->old.copies, memory);
		fold->added_count = fold->count;
	}
}

/* Returns false if only a rescan of the group can tell the result. */
bool
fold_finish(Folder *folder, Fold *fold, Datum *result, bool *isnull, StringInfo tally)
{
	const Candidate *extreme;

	if (fold->count < 0)
		state_table_contradicted();
	*isnull = fold->count == 0 && folder->spec.kind != ACCUMULATE_COUNT;
	if (folder->spec.kind == ACCUMULATE_COUNT || folder->spec.kind == ACCUMULATE_SUM)
	{
		*result = folder->spec.kind == ACCUMULATE_SUM ? sum_finish(folder, fold, tally) : Int64GetDatum(fold->count);
		return true;
	}

	extreme = extreme_finish(folder, fold);
	if (extreme == NULL)
		return false;
	*result = extreme->value;
	pq_sendint64(tally, fold->count);
	pq_sendint64(tally, extreme->copies);
	return true;
}
