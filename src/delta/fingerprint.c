/*
 * fingerprint.c
 *	  A digest of all that a plan's stored rows depend on, other than data.
 *
 * A function whose body is a string hides what it calls, so replacing one of
 * those goes unnoticed.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "delta/fingerprint.h"
#include "delta/statement.h"
#include "delta/store.h"
#include "delta/vet.h"

/* Raise this when the same plan would store something else than before. */
#define STORE_FORMAT 1

typedef struct Digest
{
	DeltaProgram *program;
	uint64 value;
	List *functions; /* already added */
	List *types;
	bool reads_labels; /* something may turn an enum into text, or back */
} Digest;

static bool add_node(Node *node, void *arg);

static void
add_number(Digest *digest, uint64 number)
{
	digest->value = hash_bytes_extended((const unsigned char *) &number, sizeof(number), digest->value);
}

static void
add_string(Digest *digest, const char *string)
{
	digest->value = hash_bytes_extended((const unsigned char *) string, strlen(string), digest->value);
}

/* Of a catalog column of variable length. */
static void
add_attribute(Digest *digest, int cache, HeapTuple row, AttrNumber attno)
{
	bool isnull;
	Datum value = SysCacheGetAttr(cache, row, attno, &isnull);

	add_number(digest, isnull ? 0 : datum_image_hash(value, false, -1));
}

static void
add_function_body(Digest *digest, Oid function)
{
	HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Node *parsed = NULL;
	Datum body;
	bool isnull;

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for function %u", function);
	add_number(digest, ((Form_pg_proc) GETSTRUCT(row))->proisstrict);
	add_attribute(digest, PROCOID, row, Anum_pg_proc_prosrc);
	add_attribute(digest, PROCOID, row, Anum_pg_proc_probin);
	add_attribute(digest, PROCOID, row, Anum_pg_proc_proconfig);
	add_attribute(digest, PROCOID, row, Anum_pg_proc_proargdefaults);
	add_attribute(digest, PROCOID, row, Anum_pg_proc_prosqlbody);
	body = SysCacheGetAttr(PROCOID, row, Anum_pg_proc_prosqlbody, &isnull);
	if (!isnull)
		parsed = stringToNode(TextDatumGetCString(body));
	ReleaseSysCache(row);
	expr_any(parsed, add_node, digest);
}

static void
add_initial_values(Digest *digest, Oid aggregate)
{
	HeapTuple row = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate));

	if (!HeapTupleIsValid(row))
		return;
	add_attribute(digest, AGGFNOID, row, Anum_pg_aggregate_agginitval);
	add_attribute(digest, AGGFNOID, row, Anum_pg_aggregate_aggminitval);
	ReleaseSysCache(row);
}

static bool
add_function(Oid function, void *arg)
{
	Digest *digest = arg;
	ListCell *cell;

	add_number(digest, function);
	digest->reads_labels |= function >= FirstNormalObjectId || func_volatile(function) != PROVOLATILE_IMMUTABLE;
	if (function < FirstNormalObjectId || list_member_oid(digest->functions, function))
		return false;
	digest->functions = lappend_oid(digest->functions, function);
	add_function_body(digest, function);
	add_initial_values(digest, function);
	foreach(cell, aggregate_support_functions(function))
		add_function(lfirst_oid(cell), digest);
	return false;
}

static void
note_type(Digest *digest, Oid type)
{
	if (type >= FirstNormalObjectId)
		digest->types = list_append_unique_oid(digest->types, type);
}

static bool
add_node(Node *node, void *arg)
{
	Digest *digest = arg;

	if (IsA(node, RangeTblEntry) && OidIsValid(((RangeTblEntry *) node)->relid))
		statements_depend_on(digest->program, ((RangeTblEntry *) node)->relid);
	if (IsA(node, Var) || IsA(node, Const) || IsA(node, FuncExpr) || IsA(node, CoerceViaIO) || IsA(node, RowExpr))
		note_type(digest, exprType(node));
	check_functions_in_node(node, add_function, digest);
	return false;
}

/* In an order that does not depend on the catalog's. */
static void
add_labels(Digest *digest, Oid type)
{
	CatCList *labels = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));
	uint64 sum = 0;

	for (int i = 0; i < labels->n_members; i++)
	{
		Form_pg_enum label = (Form_pg_enum) GETSTRUCT(&labels->members[i]->tuple);

		sum += hash_bytes_extended((const unsigned char *) NameStr(label->enumlabel),
								   strlen(NameStr(label->enumlabel)), label->oid);
	}
	ReleaseSysCacheList(labels);
	add_number(digest, sum);
}

static void
add_fields(Digest *digest, Oid type)
{
	TupleDesc desc = lookup_rowtype_tupdesc(type, -1);

	statements_depend_on(digest->program, get_typ_typrelid(type));
	for (int i = 0; i < desc->natts; i++)
	{
		add_string(digest, NameStr(TupleDescAttr(desc, i)->attname));
		add_number(digest, TupleDescAttr(desc, i)->atttypid);
		note_type(digest, TupleDescAttr(desc, i)->atttypid);
	}
	ReleaseTupleDesc(desc);
}

/* The list grows by the parts of each type as it is walked. */
static void
add_types(Digest *digest)
{
	for (int i = 0; i < list_length(digest->types); i++)
	{
		Oid type = list_nth_oid(digest->types, i);

		note_type(digest, getBaseType(type));
		note_type(digest, get_element_type(type));
		note_type(digest, get_range_subtype(type));
		note_type(digest, get_multirange_range(type));
		if (get_typtype(type) == TYPTYPE_COMPOSITE)
			add_fields(digest, type);
		else if (digest->reads_labels && type_is_enum(type))
			add_labels(digest, type);
	}
}

/* Constraints shape the operators, so this notices when one that matters comes or goes. */
static void
add_operators(Digest *digest)
{
	ListCell *cell;

	foreach(cell, digest->program->operators)
	{
		Op *op = lfirst(cell);

		add_string(digest, op->methods->name);
		add_number(digest, list_length(op->inputs));
	}
	foreach(cell, digest->program->stores)
		foreach_column(id, ((Store *) lfirst(cell))->columns)
			add_number(digest, column_get(digest->program, id)->paramtype);
}

uint64
fingerprint_program(DeltaProgram *program)
{
	Digest digest = {.program = program, .value = STORE_FORMAT};

	add_string(&digest, nodeToString(program->query));
	expr_any(program->query, add_node, &digest);
	add_types(&digest);
	add_operators(&digest);
	return digest.value;
}
