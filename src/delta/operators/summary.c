/*
 * summary.c
 *	  An accumulator as an SQL aggregate, so that a rebuild can leave grouping
 *	  to the executor and its parallel workers.
 *
 * A summary is the accumulator's description, then a group's result and tally
 * as a store has them.  It never outlives the statement's rows.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "delta/operators/summary.h"
#include "delta/statement.h"

PG_FUNCTION_INFO_V1(dt_summary_step);
PG_FUNCTION_INFO_V1(dt_summary_combine);
PG_FUNCTION_INFO_V1(dt_summary_write);
PG_FUNCTION_INFO_V1(dt_summary_read);

typedef struct Summary
{
	Folder *folder;
	Fold fold;

	/* The state of PostgreSQL's sum(numeric), which adds several times faster than numeric_add(). */
	Datum numerics;
} Summary;

static char *
summary_sql(const Accumulator *accumulator)
{
	char *argument = sql_column(accumulator->argument->paramid);

	if (accumulator->kind == ACCUMULATE_COUNT)
		return psprintf("count(%s)", argument);
	return psprintf("dynamic_tables._summary(%s, %d, '%u', '%u')", argument, accumulator->kind,
					accumulator->sort_operator, accumulator->argument->paramcollid);
}

Oid
summary_type(const Accumulator *accumulator)
{
	return accumulator->kind == ACCUMULATE_COUNT ? INT8OID : BYTEAOID;
}

static char *
grouping_sql(const DeltaProgram *program, const Bitmapset *keys)
{
	StringInfo list = makeStringInfo();

	foreach_column(id, keys)
	{
		sql_append(list, ", ", sql_column(id));
		if (!equal_means_identical(column_get(program, id)))
			sql_append(list, ", ", psprintf("dynamic_tables.row_image(%s)", sql_column(id)));
	}
	return list->data;
}

Rel *
summaries_of(DeltaRun *run, Rel *rows, const Bitmapset *keys, List *accumulators)
{
	Bitmapset *columns = bms_copy(keys);
	StringInfo list = makeStringInfo();
	RowSet *set;
	ListCell *cell;

	if (rows == NULL || run->mode == RUN_REHEARSAL)
		return NULL;
	if (rows->weight != NULL)
		rows = rel_additions(run, rows);

	/* The summaries' columns were made last, and in this order. */
	appendStringInfoString(list, sql_columns(keys));
	foreach(cell, accumulators)
	{
		columns = bms_add_member(columns, ((Accumulator *) lfirst(cell))->summary->paramid);
		sql_append(list, ", ", summary_sql(lfirst(cell)));
	}
	sql_append(list, ", ", "count(*)");
	set = rel_new_set(run, columns);
	statement_run_sql(run, psprintf("SELECT %s FROM %s%s", list->data, rows->from, sql_clause("GROUP BY", grouping_sql(run->program, keys))),
					  set);
	return rel_from_set(run, columns, set);
}

static StringInfoData
open_summary(Datum summary, FolderSpec *spec)
{
	bytea *bytes = DatumGetByteaPP(summary);
	StringInfoData tally = {.data = VARDATA_ANY(bytes), .len = VARSIZE_ANY_EXHDR(bytes)};

	pq_copymsgbytes(&tally, (char *) spec, sizeof(FolderSpec));
	return tally;
}

static void
load_summary(const Folder *folder, Fold *fold, StringInfo tally)
{
	fold_load(folder, fold, fold_restore_value(tally), false, tally);
}

void
summary_add(Folder *folder, Fold *fold, Datum summary, MemoryContext memory)
{
	Fold part = {0};

	if (folder->spec.kind == ACCUMULATE_COUNT)
		part.count = DatumGetInt64(summary);
	else
	{
		FolderSpec spec;
		StringInfoData tally = open_summary(summary, &spec);

		load_summary(folder, &part, &tally);
	}
	fold_merge(folder, fold, &part, memory);
}

/* Anyone can call the aggregate, with any arguments. */
static bool
is_sound(const FolderSpec *spec)
{
	Oid left;
	Oid right;

	if (spec->kind != ACCUMULATE_FIRST)
		return spec->kind == ACCUMULATE_SUM || spec->kind == ACCUMULATE_ANY;
	op_input_types(spec->sort_operator, &left, &right);
	return left == right && IsBinaryCoercible(spec->type, left);
}

static Folder *
cached_folder(FunctionCallInfo fcinfo, const FolderSpec *spec)
{
	if (fcinfo->flinfo->fn_extra == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
		Folder *folder = palloc(sizeof(Folder));

		if (!is_sound(spec))
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					 errmsg("values of type %s cannot be summarized that way", format_type_be(spec->type))));
		folder_init(folder, spec);
		fcinfo->flinfo->fn_extra = folder;
		MemoryContextSwitchTo(caller);
	}
	return fcinfo->flinfo->fn_extra;
}

static Summary *
new_summary(Folder *folder, MemoryContext memory)
{
	Summary *summary = MemoryContextAllocZero(memory, sizeof(Summary));

	summary->folder = folder;
	return summary;
}

static MemoryContext
aggregate_memory(FunctionCallInfo fcinfo)
{
	MemoryContext memory;

	if (!AggCheckCallContext(fcinfo, &memory))
		elog(ERROR, "a summary is being made outside an aggregate");
	return memory;
}

static void
add_numeric(Summary *summary, Datum value, FunctionCallInfo aggregate)
{
	LOCAL_FCINFO(call, 2);

	InitFunctionCallInfoData(*call, NULL, 2, InvalidOid, aggregate->context, NULL);
	call->args[0] = (NullableDatum){summary->numerics, summary->numerics == (Datum) 0};
	call->args[1] = (NullableDatum){value, false};
	summary->numerics = numeric_avg_accum(call);
}

static Folder *
folder_of_step(FunctionCallInfo fcinfo)
{
	FolderSpec spec;

	if (fcinfo->flinfo->fn_extra != NULL)
		return fcinfo->flinfo->fn_extra;
	spec = (FolderSpec){PG_GETARG_INT32(2), get_fn_expr_argtype(fcinfo->flinfo, 1), PG_GETARG_OID(3), PG_GETARG_OID(4)};
	return cached_folder(fcinfo, &spec);
}

/* The state stays NULL until there is a value. */
Datum
dt_summary_step(PG_FUNCTION_ARGS)
{
	MemoryContext memory = aggregate_memory(fcinfo);
	Summary *summary = PG_ARGISNULL(0) ? NULL : (Summary *) PG_GETARG_POINTER(0);
	Datum value = PG_GETARG_DATUM(1);

	if (PG_ARGISNULL(1))
	{
		fcinfo->isnull = summary == NULL;
		PG_RETURN_POINTER(summary);
	}
	if (summary == NULL)
		summary = new_summary(folder_of_step(fcinfo), memory);

	if (!folder_sums_numerics(summary->folder))
		fold_add(summary->folder, &summary->fold, value, 1, memory);
	else
	{
		value = PointerGetDatum(PG_DETOAST_DATUM(value));
		if (fold_count_addend(summary->folder, &summary->fold, value, 1, memory))
			add_numeric(summary, value, fcinfo);
	}
	PG_RETURN_POINTER(summary);
}

/* The second state comes from dt_summary_read(). */
Datum
dt_summary_combine(PG_FUNCTION_ARGS)
{
	MemoryContext memory = aggregate_memory(fcinfo);
	Summary *summary = PG_ARGISNULL(0) ? NULL : (Summary *) PG_GETARG_POINTER(0);

	if (!PG_ARGISNULL(1))
	{
		Summary *part = (Summary *) PG_GETARG_POINTER(1);

		if (summary == NULL)
			summary = new_summary(part->folder, memory);
		fold_merge(summary->folder, &summary->fold, &part->fold, memory);
	}
	fcinfo->isnull = summary == NULL;
	PG_RETURN_POINTER(summary);
}

Datum
dt_summary_write(PG_FUNCTION_ARGS)
{
	Summary *summary = (Summary *) PG_GETARG_POINTER(0);
	Fold fold = summary->fold;
	StringInfoData tally;
	StringInfoData bytes;
	Datum result;
	bool isnull;

	if (summary->numerics != (Datum) 0)
		fold.total = DirectFunctionCall1(numeric_sum, summary->numerics);
	initStringInfo(&tally);
	(void) fold_finish(summary->folder, &fold, &result, &isnull, &tally);

	pq_begintypsend(&bytes);
	pq_sendbytes(&bytes, (const char *) &summary->folder->spec, sizeof(FolderSpec));
	fold_save_value(summary->folder, result, &bytes);
	pq_sendbytes(&bytes, tally.data, tally.len);
	PG_RETURN_BYTEA_P(pq_endtypsend(&bytes));
}

Datum
dt_summary_read(PG_FUNCTION_ARGS)
{
	FolderSpec spec;
	StringInfoData tally = open_summary(PG_GETARG_DATUM(0), &spec);
	Summary *summary = new_summary(cached_folder(fcinfo, &spec), CurrentMemoryContext);

	load_summary(summary->folder, &summary->fold, &tally);
	PG_RETURN_POINTER(summary);
}
