/*
 * target.c
 *	  Open a pipe's target, match the names of fields to its columns, and convert values for them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/pg_collation.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "parser/parse_coerce.h"
#include "rewrite/prs2lock.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "catalog/relation.h"
#include "pipe/target.h"
#include "source/citus.h"

/* The size of a key of PipeTarget.names.  A name can take more bytes in lower case than in upper case. */
#define MAX_NAME (2 * NAMEDATALEN)

/*
 * An entry of PipeTarget.names.  Each column is there under its own name, and under that name in
 * lower case.
 */
typedef struct ColumnNameEntry
{
	char name[MAX_NAME];
	TargetColumn *column; /* NULL if the name could mean several columns */
	bool is_exact;		  /* it is the column's own name, which wins over another's in lower case */
} ColumnNameEntry;

static void
refuse_target(Relation table, const char *reason)
{
	ereport(ERROR,
			(errcode(ERRCODE_WRONG_OBJECT_TYPE),
			 errmsg("a pipe cannot load into \"%s\"", RelationGetRelationName(table)),
			 errdetail_internal("%s", reason)));
}

/* Raise an error if a pipe cannot load into the table. */
static void
check_table(Relation table)
{
	const char *in_citus = citus_obstacle(RelationGetRelid(table));

	/* Citus plans an INSERT anew with its parameters as constants, but ours change with each row. */
	if (in_citus != NULL)
		refuse_target(table, psprintf("It %s.", in_citus));
	if (table->rd_rel->relkind != RELKIND_RELATION && table->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
		refuse_target(table, "It is not an ordinary or partitioned table.");
	if (!RelationIsPermanent(table))
		refuse_target(table, "It is temporary or unlogged, so its rows could vanish while their offset tokens stay.");
	for (int i = 0; table->rd_rules != NULL && i < table->rd_rules->numLocks; i++)
		if (table->rd_rules->rules[i]->event == CMD_INSERT)
			refuse_target(table, "It has a rule on INSERT.");
}

static ColumnKind
kind_of(Oid type)
{
	switch (type)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return COLUMN_INTEGER;
		case NUMERICOID:
		case FLOAT4OID:
		case FLOAT8OID:
		case MONEYOID:
			return COLUMN_FRACTION;
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return COLUMN_DATE;
		case JSONOID:
		case JSONBOID:
			return COLUMN_JSON;
		default:
			break;
	}
	if (type_is_array(type) || type_is_rowtype(type))
		return COLUMN_CONTAINER;
	return TypeCategory(type) == TYPCATEGORY_STRING ? COLUMN_TEXT : COLUMN_OTHER;
}

static char *
lower_case(const char *name)
{
	return str_tolower(name, strlen(name), DEFAULT_COLLATION_OID);
}

static void
add_column_name(PipeTarget *target, const char *name, TargetColumn *column)
{
	bool is_known;
	ColumnNameEntry *entry = hash_search(target->names, name, HASH_ENTER, &is_known);
	bool is_exact = strcmp(name, column->name) == 0;

	if (is_exact || !is_known)
	{
		entry->column = column;
		entry->is_exact = is_exact;
	}
	else if (!entry->is_exact)
		entry->column = NULL;
}

static TargetColumn *
find_record_column(const PipeTarget *target, const char *name)
{
	TargetColumn *column = target_match(target, name);

	if (column == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_COLUMN),
				 errmsg("column \"%s\" of relation \"%s\" does not exist", name, RelationGetRelationName(target->table)),
				 errhint("Give the pipe another record_column, with create_pipe(or_replace => true).")));
	if (column->kind != COLUMN_JSON)
		ereport(ERROR,
				(errcode(ERRCODE_DATATYPE_MISMATCH), errmsg("record_column \"%s\" is not of type jsonb or json", name)));
	column_require_writable(column);
	return column;
}

PipeTarget *
target_open(const Pipe *pipe, LOCKMODE lock)
{
	PipeTarget *target = palloc0(sizeof(PipeTarget));
	HASHCTL names = {.keysize = MAX_NAME, .entrysize = sizeof(ColumnNameEntry), .hcxt = CurrentMemoryContext};
	TupleDesc layout;

	Assert(lock != NoLock);
	target->table = relation_open(pipe->target, lock);
	check_table(target->table);
	layout = CreateTupleDescCopyConstr(RelationGetDescr(target->table));
	target->ncolumns = layout->natts;
	target->columns = palloc0(layout->natts * sizeof(TargetColumn));
	target->names = hash_create("columns of a pipe's target", layout->natts + 1, &names,
								HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
	for (int i = 0; i < layout->natts; i++)
	{
		TargetColumn *column = &target->columns[i];

		column->attribute = TupleDescAttr(layout, i);
		if (column->attribute->attisdropped)
			continue;
		column->name = NameStr(column->attribute->attname);
		column->context = CurrentMemoryContext;
		column->kind = kind_of(getBaseType(column->attribute->atttypid));
		add_column_name(target, column->name, column);
		add_column_name(target, lower_case(column->name), column);
	}
	if (pipe->record_column != NULL)
		target->record_column = find_record_column(target, pipe->record_column);
	return target;
}

void
target_close(PipeTarget *target)
{
	relation_close(target->table, NoLock);
}

/* The target's owner always counts, as it could grant itself the privilege and drop any policy. */
bool
target_allows_all_rows(const Pipe *pipe, Oid role, AclMode privilege)
{
	return has_privs_of_role(role, relation_owner(pipe->target)) ||
		   (pg_class_aclcheck(pipe->target, role, privilege) == ACLCHECK_OK &&
			check_enable_rls(pipe->target, role, true) != RLS_ENABLED);
}

TargetColumn *
target_match(const PipeTarget *target, const char *field)
{
	const ColumnNameEntry *entry;

	if (strlen(field) >= MAX_NAME)
		return NULL;
	entry = hash_search(target->names, field, HASH_FIND, NULL);
	if (entry == NULL)
		entry = hash_search(target->names, lower_case(field), HASH_FIND, NULL);
	return entry != NULL ? entry->column : NULL;
}

void
column_require_writable(const TargetColumn *column)
{
	if (column->attribute->attgenerated != '\0' || column->attribute->attidentity == ATTRIBUTE_IDENTITY_ALWAYS)
		ereport(ERROR,
				(errcode(ERRCODE_GENERATED_ALWAYS),
				 errmsg("cannot insert a non-DEFAULT value into column \"%s\"", column->name),
				 errdetail("Column \"%s\" is GENERATED ALWAYS.", column->name)));
}

Datum
column_from_text(TargetColumn *column, const char *text)
{
	if (!OidIsValid(column->input.fn_oid))
	{
		Oid function;

		getTypeInputInfo(column->attribute->atttypid, &function, &column->input_parameter);
		fmgr_info_cxt(function, &column->input, column->context);
	}
	return InputFunctionCall(&column->input, (char *) text, column->input_parameter, column->attribute->atttypmod);
}

/*
 * Set up a call of json_populate_record() on a row type with this one column.  PostgreSQL converts
 * JSON to arrays and composites only as fields of a row.
 */
static void
prepare_to_populate(TargetColumn *column)
{
	MemoryContext caller = MemoryContextSwitchTo(column->context);
	List *arguments = list_make2(makeNullConst(RECORDOID, -1, InvalidOid), makeNullConst(JSONOID, -1, InvalidOid));
	TupleDesc wrapper = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(wrapper, 1, "value", column->attribute->atttypid, column->attribute->atttypmod, 0);
	fmgr_info(F_JSON_POPULATE_RECORD, &column->populate);
	column->populate.fn_expr = (Node *) makeFuncExpr(F_JSON_POPULATE_RECORD, RECORDOID, arguments,
													 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	column->wrapper = BlessTupleDesc(wrapper);
	MemoryContextSwitchTo(caller);
}

Datum
column_from_json(TargetColumn *column, const char *json)
{
	Datum row = (Datum) 0;
	bool isnull = true;

	Assert(column->kind == COLUMN_CONTAINER);
	if (column->wrapper == NULL)
		prepare_to_populate(column);
	row = FunctionCall2(&column->populate, HeapTupleGetDatum(heap_form_tuple(column->wrapper, &row, &isnull)),
						CStringGetTextDatum(psprintf("{\"value\": %s}", json)));
	return GetAttributeByNum(DatumGetHeapTupleHeader(row), 1, &isnull);
}
