/*
 * timescale.c
 *	  What TimescaleDB has done with a table, and how to read all its rows.
 *
 * A hypertable's chunks are inheritance children, which capture follows.  But
 * compressed rows lie in another table, and a write moves them into the chunk
 * as if they were new.  TimescaleDB has no C interface for other extensions.
 * This file reads its catalog of hypertables, with no SQL, since callers
 * include hooks and the scheduler.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "source/timescale.h"

#define NOT_A_HYPERTABLE (-1)

/* The table _timescaledb_catalog.hypertable, and the numbers of its columns. */
typedef struct HypertableCatalog
{
	Oid relid;
	Oid name_index; /* or InvalidOid */
	AttrNumber table_name;
	AttrNumber schema_name;
	AttrNumber compression_state;
} HypertableCatalog;

/* Settings under which a query passes over compressed rows, with the values under which it does not. */
static const char *const required_settings[][2] = {
	{"timescaledb.disable_load", "off"},
	{"timescaledb.restoring", "off"},
	{"timescaledb.enable_optimizations", "on"},
	{"timescaledb.enable_transparent_decompression", "on"},
};

/*
 * The schema of TimescaleDB's catalog, or InvalidOid.  The extension is checked too, since
 * anyone could create a schema of that name.
 */
static Oid
find_schema(void)
{
	Oid schema = get_namespace_oid("_timescaledb_catalog", true);

	return OidIsValid(schema) && OidIsValid(get_extension_oid("timescaledb", true)) ? schema : InvalidOid;
}

bool
timescale_is_installed(void)
{
	return OidIsValid(find_schema());
}

/* Set *attno to the column of this name.  Returns false if there is none, or it has another type. */
static bool
find_column(Oid relid, const char *name, Oid type, AttrNumber *attno)
{
	*attno = get_attnum(relid, name);
	return *attno != InvalidAttrNumber && get_atttype(relid, *attno) == type;
}

/*
 * Fill in *catalog.  Returns false without TimescaleDB, and for a version whose catalog
 * has another layout.  Only redirection.c recognizes the compressed chunks of such a
 * version.
 */
static bool
find_catalog(HypertableCatalog *catalog)
{
	Oid schema = find_schema();

	if (!OidIsValid(schema))
		return false;
	catalog->relid = get_relname_relid("hypertable", schema);
	catalog->name_index = get_relname_relid("hypertable_table_name_schema_name_key", schema);
	return find_column(catalog->relid, "table_name", NAMEOID, &catalog->table_name) &&
		   find_column(catalog->relid, "schema_name", NAMEOID, &catalog->schema_name) &&
		   find_column(catalog->relid, "compression_state", INT2OID, &catalog->compression_state);
}

/* The columns are all NOT NULL. */
static Datum
column_value(Relation table, HeapTuple tuple, AttrNumber attno)
{
	bool isnull;
	Datum value = heap_getattr(tuple, attno, RelationGetDescr(table), &isnull);

	Assert(!isnull);
	return value;
}

/* A hypertable's compression_state, which is zero without compression; or NOT_A_HYPERTABLE. */
static int
compression_state(const HypertableCatalog *catalog, Oid relid)
{
	const char *table_name = get_rel_name(relid);
	const char *schema_name = get_namespace_name(get_rel_namespace(relid));
	int state = NOT_A_HYPERTABLE;
	NameData names[2];
	ScanKeyData keys[2];
	Relation table;
	SysScanDesc scan;
	HeapTuple tuple;

	if (table_name == NULL || schema_name == NULL)
		return NOT_A_HYPERTABLE;
	namestrcpy(&names[0], table_name);
	namestrcpy(&names[1], schema_name);
	ScanKeyInit(&keys[0], catalog->table_name, BTEqualStrategyNumber, F_NAMEEQ, NameGetDatum(&names[0]));
	ScanKeyInit(&keys[1], catalog->schema_name, BTEqualStrategyNumber, F_NAMEEQ, NameGetDatum(&names[1]));
	table = table_open(catalog->relid, AccessShareLock);
	scan = systable_beginscan(table, catalog->name_index, OidIsValid(catalog->name_index), NULL, lengthof(keys), keys);
	if ((tuple = systable_getnext(scan)) != NULL)
		state = DatumGetInt16(column_value(table, tuple, catalog->compression_state));
	systable_endscan(scan);
	table_close(table, AccessShareLock);
	return state;
}

/* The relation's first parent, or InvalidOid.  A chunk has exactly one. */
static Oid
first_parent(Oid relid)
{
	Relation pg_inherits = table_open(InheritsRelationId, AccessShareLock);
	Oid parent = InvalidOid;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_inherits_inhrelid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(pg_inherits, InheritsRelidSeqnoIndexId, true, NULL, 1, &key);
	if ((tuple = systable_getnext(scan)) != NULL)
		parent = ((Form_pg_inherits) GETSTRUCT(tuple))->inhparent;
	systable_endscan(scan);
	table_close(pg_inherits, AccessShareLock);
	return parent;
}

const char *
timescale_obstacle(Oid relid)
{
	HypertableCatalog catalog;

	if (!find_catalog(&catalog))
		return NULL;
	if (compression_state(&catalog, relid) > 0)
		return "is a TimescaleDB hypertable with compression";
	if (compression_state(&catalog, first_parent(relid)) > 0)
		return "is a chunk of a TimescaleDB hypertable with compression";
	return NULL;
}

Oid
timescale_hypertable_of(Oid relid)
{
	HypertableCatalog catalog;
	Oid parent;

	if (!find_catalog(&catalog))
		return InvalidOid;
	parent = first_parent(relid);
	return compression_state(&catalog, parent) != NOT_A_HYPERTABLE ? parent : InvalidOid;
}

List *
timescale_tables_changed(void)
{
	List *relids = NIL;
	HypertableCatalog catalog;
	Relation table;
	SysScanDesc scan;
	HeapTuple tuple;

	if (!find_catalog(&catalog))
		return NIL;
	table = table_open(catalog.relid, AccessShareLock);
	scan = systable_beginscan(table, InvalidOid, false, NULL, 0, NULL);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Oid relid;

		if (!TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data)))
			continue;
		relid = get_relname_relid(NameStr(*DatumGetName(column_value(table, tuple, catalog.table_name))),
								  get_namespace_oid(NameStr(*DatumGetName(column_value(table, tuple, catalog.schema_name))), true));
		if (OidIsValid(relid))
			relids = lappend_oid(relids, relid);
	}
	systable_endscan(scan);
	table_close(table, AccessShareLock);
	return relids;
}

/* Give each of required_settings its value, where TimescaleDB has that setting. */
static void
require_settings(void)
{
	for (size_t i = 0; i < lengthof(required_settings); i++)
	{
		const char *value = GetConfigOption(required_settings[i][0], true, false);

		if (value != NULL && strcmp(value, required_settings[i][1]) != 0)
			set_config_option(required_settings[i][0], required_settings[i][1], PGC_SUSET, PGC_S_SESSION,
							  GUC_ACTION_SAVE, true, ERROR, false);
	}
}

/*
 * The preloaded library is only a loader.  It brings in the planner's hooks
 * when the process first analyzes a statement, and a worker that plans a stored
 * query need never do that.
 */
void
timescale_prepare_to_read(void)
{
	static const char statement[] = "SELECT";

	if (!timescale_is_installed())
		return;
	require_settings();
	(void) parse_analyze_fixedparams(linitial(raw_parser(statement, RAW_PARSE_DEFAULT)), statement, NULL, 0, NULL);
}
