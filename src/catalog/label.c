/*
 * label.c
 *	  Security labels that hold a JSON object of strings.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_seclabel.h"
#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/json.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "catalog/label.h"
#include "util/json.h"

#define VERSION_KEY "format_version"
#define LABEL_VERSION "1"

#define CACHED_LABELS 32
#define MAX_CACHED_LABEL_LENGTH 4096

/*
 * A label that this process has parsed lately.  Each refresh reads the same few labels several
 * times, and parsing them anew would be much of its work.  A label is found by its whole text,
 * and nothing else affects the result of parsing, so the cache needs no invalidation.
 */
typedef struct CachedLabel
{
	size_t text_length;
	int packed_size;
	char data[FLEXIBLE_ARRAY_MEMBER]; /* the label's text, and then the output of pack_entries() */
} CachedLabel;

static CachedLabel *cache[CACHED_LABELS]; /* filled from the start */

void
label_refuse(const char *cause)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("invalid security label for dynamic_tables"),
			 errdetail_internal("%s", cause),
			 errhint("These labels are set by the extension's functions and by restoring a dump.")));
}

/* Check this before anything else, because nothing else can be assumed of a later format. */
static void
require_known_version(const Json *object)
{
	const Json *value = json_member(object, VERSION_KEY);
	const char *version = json_string(value);

	if (value == NULL)
		return;
	if (version == NULL)
		label_refuse("Its format version is not a string.");
	if (strcmp(version, LABEL_VERSION) != 0)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("security label was written by a later version of dynamic_tables"),
				 errdetail("The label has format version %s, and this library reads version %s.", version, LABEL_VERSION),
				 errhint("Install the version of the extension that wrote it, and restart the server.")));
}

/* Check a label, and append the key and then the value of each entry, each with its zero byte. */
static void
pack_entries(StringInfo packed, const char *label)
{
	const Json *object = json_read(label);
	ListCell *cell;

	require_known_version(object);
	if (!json_is(object, "object"))
		label_refuse("It is not a JSON object.");
	foreach(cell, json_members(object))
	{
		const JsonMember *entry = lfirst(cell);
		const char *value = json_string(entry->value);

		if (value == NULL)
			label_refuse("One of its values is not a string.");
		if (strcmp(entry->key, VERSION_KEY) == 0)
			continue;
		appendBinaryStringInfo(packed, entry->key, (int) strlen(entry->key) + 1);
		appendBinaryStringInfo(packed, value, (int) strlen(value) + 1);
	}
}

/* Make a DefElem of each entry that pack_entries() wrote.  The DefElems point into "packed". */
static List *
unpack_entries(char *packed, int size)
{
	List *entries = NIL;

	for (char *key = packed; key < packed + size;)
	{
		char *value = key + strlen(key) + 1;

		entries = lappend(entries, makeDefElem(key, (Node *) makeString(value), -1));
		key = value + strlen(value) + 1;
	}
	return entries;
}

static const CachedLabel *
find_cached_label(const char *label, size_t length)
{
	for (int i = 0; i < CACHED_LABELS && cache[i] != NULL; i++)
		if (cache[i]->text_length == length && memcmp(cache[i]->data, label, length) == 0)
			return cache[i];
	return NULL;
}

/* Put a label in the cache, in place of the one that has been there longest. */
static void
cache_label(const char *label, size_t length, const StringInfoData *packed)
{
	static int next;
	CachedLabel *cached = MemoryContextAlloc(TopMemoryContext, offsetof(CachedLabel, data) + length + packed->len);

	cached->text_length = length;
	cached->packed_size = packed->len;
	memcpy(cached->data, label, length);
	memcpy(cached->data + length, packed->data, packed->len);
	if (cache[next] != NULL)
		pfree(cache[next]);
	cache[next] = cached;
	next = (next + 1) % CACHED_LABELS;
}

List *
label_parse(const char *label)
{
	size_t length = strlen(label);
	const CachedLabel *cached = find_cached_label(label, length);
	StringInfoData packed;

	if (cached != NULL)
		return unpack_entries(memcpy(palloc(cached->packed_size), cached->data + length, cached->packed_size),
							  cached->packed_size);

	initStringInfo(&packed);
	pack_entries(&packed, label);
	if (length <= MAX_CACHED_LABEL_LENGTH)
		cache_label(label, length, &packed);
	return unpack_entries(packed.data, packed.len);
}

char *
label_key_after(char *key, const char *prefix)
{
	return strncmp(key, prefix, strlen(prefix)) == 0 ? key + strlen(prefix) : NULL;
}

void
label_append(StringInfo label, const char *prefix, const char *key, const char *value)
{
	if (value == NULL)
		return;
	appendStringInfoString(label, label->len == 0 ? "{" : ", ");
	escape_json(label, psprintf("%s%s", prefix, key));
	appendStringInfoString(label, ": ");
	escape_json(label, value);
}

char *
label_finish(StringInfo label)
{
	if (label->len == 0)
		return NULL;
	appendStringInfoChar(label, '}');
	return label->data;
}

List *
label_objects(Oid catalog, const char *provider)
{
	Relation labels = table_open(SecLabelRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	List *objects = NIL;

	ScanKeyInit(&keys[0], Anum_pg_seclabel_classoid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(catalog));
	ScanKeyInit(&keys[1], Anum_pg_seclabel_provider, BTEqualStrategyNumber, F_TEXTEQ, CStringGetTextDatum(provider));
	scan = systable_beginscan(labels, SecLabelObjectIndexId, true, NULL, lengthof(keys), keys);
	while ((tuple = systable_getnext(scan)) != NULL)
		objects = lappend_oid(objects, ((FormData_pg_seclabel *) GETSTRUCT(tuple))->objoid);
	systable_endscan(scan);
	table_close(labels, AccessShareLock);
	list_sort(objects, list_oid_cmp);
	return objects;
}

char *
label_carrier_name(const char *prefix, const char *name)
{
	int length = (int) strlen(name);
	int room = NAMEDATALEN - 1 - (int) strlen(prefix);
	uint32 hash = 0;

	if (length <= room)
		return psprintf("%s%s", prefix, name);
	for (int i = 0; i < length; i++)
		hash = murmurhash32(hash ^ (unsigned char) name[i]);

	/* The tilde and the hash take nine bytes. */
	return psprintf("%s%.*s~%08x", prefix, pg_mbcliplen(name, length, room - 9), name, hash);
}

Oid
label_carrier_function(Oid schema, const char *prefix, const char *name)
{
	return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(label_carrier_name(prefix, name)),
						   PointerGetDatum(buildoidvector(NULL, 0)), ObjectIdGetDatum(schema));
}
