/*
 * textsearch.c
 *	  Digests of the definitions of text search objects.
 *
 * Unlike built-in functions, the text search objects that come with PostgreSQL can be
 * altered, so they are digested too.  The digests are sums, so that the order of a
 * catalog's rows does not matter.  They go into stored fingerprints, so what is hashed
 * must not change.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_ts_config_map.h"
#include "catalog/pg_ts_dict.h"
#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "delta/mentions.h"
#include "delta/textsearch.h"

/*
 * Return copies of the catalog rows whose first index column equals "key", or of all rows
 * for InvalidOid.
 */
static List *
read_rows(Relation catalog, Oid index, Oid key)
{
	ScanKeyData condition;
	SysScanDesc scan;
	HeapTuple row;
	List *rows = NIL;

	ScanKeyInit(&condition, 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(key));
	scan = systable_beginscan(catalog, index, true, NULL, OidIsValid(key) ? 1 : 0, &condition);
	while ((row = systable_getnext(scan)) != NULL)
		rows = lappend(rows, heap_copytuple(row));
	systable_endscan(scan);
	return rows;
}

/* Add a row of pg_ts_dict to the digest, and return its options as text. */
static const char *
add_dictionary_row(TextSearchDigest *digest, Relation catalog, HeapTuple row)
{
	Oid dictionary = ((Form_pg_ts_dict) GETSTRUCT(row))->oid;
	bool isnull;
	Datum value = heap_getattr(row, Anum_pg_ts_dict_dictinitoption, RelationGetDescr(catalog), &isnull);
	const char *options = isnull ? "" : TextDatumGetCString(value);

	digest->definitions += hash_bytes_extended((const unsigned char *) options, (int) strlen(options), dictionary);
	digest->versions += hash_bytes_uint32_extended(HeapTupleHeaderGetRawXmin(row->t_data), dictionary);
	return options;
}

/* A thesaurus names another dictionary in its options.  Add each dictionary whose name occurs in them. */
static void
add_subdictionaries(TextSearchDigest *digest, Relation catalog, const char *options)
{
	List *mentions = mentions_in(options);
	ListCell *row;
	ListCell *cell;

	foreach(row, read_rows(catalog, TSDictionaryOidIndexId, InvalidOid))
		foreach(cell, mentions)
			if (namestrcmp(&((Form_pg_ts_dict) GETSTRUCT((HeapTuple) lfirst(row)))->dictname, ((BodyMention *) lfirst(cell))->name) == 0)
				(void) add_dictionary_row(digest, catalog, lfirst(row));
}

void
textsearch_add_dictionary(TextSearchDigest *digest, Oid dictionary)
{
	Relation catalog = table_open(TSDictionaryRelationId, AccessShareLock);
	ListCell *cell;

	foreach(cell, read_rows(catalog, TSDictionaryOidIndexId, dictionary))
	{
		const char *options = add_dictionary_row(digest, catalog, lfirst(cell));

		if (strstr(options, "dictionary = ") != NULL)
			add_subdictionaries(digest, catalog, options);
	}
	table_close(catalog, AccessShareLock);
}

void
textsearch_add_configuration(TextSearchDigest *digest, Oid configuration)
{
	Relation catalog = table_open(TSConfigMapRelationId, AccessShareLock);
	List *dictionaries = NIL;
	ListCell *cell;

	digest->definitions += hash_bytes_uint32_extended(configuration, TSConfigMapRelationId);
	foreach(cell, read_rows(catalog, TSConfigMapIndexId, configuration))
	{
		Form_pg_ts_config_map mapping = (Form_pg_ts_config_map) GETSTRUCT((HeapTuple) lfirst(cell));

		digest->definitions += hash_bytes_extended((const unsigned char *) mapping, sizeof(*mapping), 0);
		dictionaries = list_append_unique_oid(dictionaries, mapping->mapdict);
	}
	table_close(catalog, AccessShareLock);
	foreach(cell, dictionaries)
		textsearch_add_dictionary(digest, lfirst_oid(cell));
}
