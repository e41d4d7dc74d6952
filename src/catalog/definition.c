/*
 * definition.c
 *	  What users have declared about a relation.
 *
 * It is stored as a JSON object in the relation's security label, which every
 * mode of pg_dump carries.  A dynamic table's query is its view's own rule.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "catalog/pg_seclabel.h"
#include "commands/defrem.h"
#include "commands/seclabel.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/json.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/definition.h"
#include "catalog/storage.h"
#include "runtime/owner.h"
#include "runtime/settings.h"
#include "runtime/shared.h"

/* The label is flat: "setting.TimeZone" and "tracker.alice" are keys. */
#define SETTING_PREFIX "setting."
#define TRACKER_PREFIX "tracker."
#define STREAM_PREFIX "stream."

static const char *const mode_names[] = {"AUTO", "INCREMENTAL", "FULL"};
static const char *const suspension_names[] = {"", "USER_SUSPENDED", "SUSPENDED_DUE_TO_ERRORS"};

const char *
refresh_mode_name(RefreshMode mode)
{
	return mode_names[mode];
}

const char *
suspension_name(Suspension suspension)
{
	return suspension_names[suspension];
}

static int
parse_choice(const char *option, const char *value, const char *const *names, int count, const char *hint)
{
	for (int i = 0; i < count; i++)
		if (pg_strcasecmp(value, names[i]) == 0)
			return i;
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("invalid value for option \"%s\": \"%s\"", option, value),
			 errhint("%s", hint)));
}

static const char *
parse_warehouse(const char *name)
{
	if (pg_strcasecmp(name, DEFAULT_WAREHOUSE) != 0)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("warehouse \"%s\" does not exist", name),
				 errhint("Use the warehouse \"%s\".", DEFAULT_WAREHOUSE)));
	return DEFAULT_WAREHOUSE;
}

void
definition_set_option(Definition *definition, const char *name, const char *value)
{
	if (strcmp(name, "target_lag") == 0)
	{
		definition->is_dynamic = value != NULL;
		if (value != NULL)
			definition->lag = lag_parse(value);
	}
	else if (strcmp(name, "refresh_mode") == 0)
		definition->mode = value == NULL ? REFRESH_AUTO
										 : parse_choice(name, value, mode_names, lengthof(mode_names),
														"Use 'auto', 'incremental' or 'full'.");
	else if (strcmp(name, "warehouse") == 0)
		definition->warehouse = value == NULL ? DEFAULT_WAREHOUSE : parse_warehouse(value);
	else if (strcmp(name, "initialization_warehouse") == 0)
		definition->initialization_warehouse = value == NULL ? NULL : parse_warehouse(value);
	else
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("unrecognized dynamic table option \"%s\"", name),
				 errhint("The options are target_lag, warehouse, initialization_warehouse and refresh_mode.")));
}

static char *
after_prefix(char *key, const char *prefix)
{
	return strncmp(key, prefix, strlen(prefix)) == 0 ? key + strlen(prefix) : NULL;
}

static void
parse_member(Definition *definition, char *key, char *value)
{
	char *setting = after_prefix(key, SETTING_PREFIX);
	char *tracker = after_prefix(key, TRACKER_PREFIX);
	char *stream_option = after_prefix(key, STREAM_PREFIX);

	if (setting != NULL && owner_setting_is_fixed(setting))
		definition->settings = lappend(definition->settings, makeDefElem(setting, (Node *) makeString(value), -1));
	else if (tracker != NULL)
		definition->trackers = lappend(definition->trackers, makeString(tracker));
	else if (stream_option != NULL)
		definition->stream_options = lappend(definition->stream_options,
											 makeDefElem(stream_option, (Node *) makeString(value), -1));
	else if (strcmp(key, "suspended") == 0)
		definition->suspension = parse_choice(key, value, suspension_names, lengthof(suspension_names),
											  "Use dynamic_tables.suspend().");
	else
		definition_set_option(definition, key, value);
}

static void
refuse_label(const char *cause)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("invalid security label for dynamic_tables"),
			 errdetail_internal("%s", cause),
			 errhint("These labels are set by the extension's functions and by restoring a dump.")));
}

static Definition *
parse_label(Oid relid, const char *label)
{
	Definition *definition = palloc0(sizeof(Definition));
	Jsonb *object;
	JsonbIterator *iterator;
	JsonbValue key;
	JsonbValue value;

	definition->relid = relid;
	definition->warehouse = DEFAULT_WAREHOUSE;
	if (label == NULL)
		return definition;

	object = DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(label)));
	iterator = JsonbIteratorInit(&object->root);
	if (JsonbIteratorNext(&iterator, &key, true) != WJB_BEGIN_OBJECT)
		refuse_label("It is not a JSON object.");
	while (JsonbIteratorNext(&iterator, &key, true) == WJB_KEY)
	{
		if (JsonbIteratorNext(&iterator, &value, true) != WJB_VALUE || value.type != jbvString)
			refuse_label("One of its values is not a string.");
		parse_member(definition, pnstrdup(key.val.string.val, key.val.string.len),
					 pnstrdup(value.val.string.val, value.val.string.len));
	}
	return definition;
}

static void
append_member(StringInfo label, const char *prefix, const char *key, const char *value)
{
	if (value == NULL)
		return;
	appendStringInfoString(label, label->len == 0 ? "{" : ", ");
	escape_json(label, psprintf("%s%s", prefix, key));
	appendStringInfoString(label, ": ");
	escape_json(label, value);
}

static char *
format_label(const Definition *definition)
{
	StringInfoData label;
	ListCell *cell;

	initStringInfo(&label);
	if (definition->is_dynamic)
	{
		append_member(&label, "", "target_lag", definition->lag.text);
		append_member(&label, "", "refresh_mode", mode_names[definition->mode]);
		append_member(&label, "", "warehouse", definition->warehouse);
		append_member(&label, "", "initialization_warehouse", definition->initialization_warehouse);
		if (definition->suspension != NOT_SUSPENDED)
			append_member(&label, "", "suspended", suspension_names[definition->suspension]);
	}
	foreach(cell, definition->stream_options)
		append_member(&label, STREAM_PREFIX, lfirst_node(DefElem, cell)->defname, defGetString(lfirst(cell)));
	foreach(cell, definition->is_dynamic || definition->stream_options != NIL ? definition->settings : NIL)
		append_member(&label, SETTING_PREFIX, lfirst_node(DefElem, cell)->defname, defGetString(lfirst(cell)));
	foreach(cell, definition->trackers)
		append_member(&label, TRACKER_PREFIX, strVal(lfirst(cell)), "allowed");
	if (label.len == 0)
		return NULL;
	appendStringInfoChar(&label, '}');
	return label.data;
}

Definition *
definition_read(Oid relid)
{
	ObjectAddress address;

	ObjectAddressSet(address, RelationRelationId, relid);
	return parse_label(relid, GetSecurityLabel(&address, EXTENSION_NAME));
}

void
definition_write(const Definition *definition)
{
	ObjectAddress address;

	ObjectAddressSet(address, RelationRelationId, definition->relid);
	SetSecurityLabel(&address, EXTENSION_NAME, format_label(definition));
	definition_announce(definition->relid);
}

bool
definition_equal(const Definition *a, const Definition *b)
{
	const char *left = format_label(a);
	const char *right = format_label(b);

	return left == NULL || right == NULL ? left == right : strcmp(left, right) == 0;
}

void
definition_erase_all(void)
{
	ListCell *cell;

	foreach(cell, definition_relids())
	{
		ObjectAddress address;

		ObjectAddressSet(address, RelationRelationId, lfirst_oid(cell));
		SetSecurityLabel(&address, EXTENSION_NAME, NULL);
	}
	CommandCounterIncrement();
}

bool
is_dynamic_table(Oid relid)
{
	return get_rel_relkind(relid) == RELKIND_MATVIEW && definition_read(relid)->is_dynamic;
}

List *
definition_relids(void)
{
	Relation labels = table_open(SecLabelRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	List *relids = NIL;

	ScanKeyInit(&keys[0], Anum_pg_seclabel_classoid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(RelationRelationId));
	ScanKeyInit(&keys[1], Anum_pg_seclabel_provider, BTEqualStrategyNumber, F_TEXTEQ,
				CStringGetTextDatum(EXTENSION_NAME));
	scan = systable_beginscan(labels, SecLabelObjectIndexId, true, NULL, lengthof(keys), keys);
	while ((tuple = systable_getnext(scan)) != NULL)
		relids = lappend_oid(relids, ((FormData_pg_seclabel *) GETSTRUCT(tuple))->objoid);
	systable_endscan(scan);
	table_close(labels, AccessShareLock);
	list_sort(relids, list_oid_cmp);
	return relids;
}

/* Invalidations are transactional, and survive PREPARE TRANSACTION. */
void
definition_announce(Oid relid)
{
	if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid)))
		CacheInvalidateRelcacheByRelid(relid);
	if (!IsBinaryUpgrade && OidIsValid(storage_extension()))
		CacheInvalidateRelcacheByRelid(storage_relid(STORAGE_STATUS));
	shared_wake_after_transaction(ROLE_SCHEDULER);
	CommandCounterIncrement();
}

/* PostgreSQL has checked that the user owns the object. */
static void
check_label(const ObjectAddress *object, const char *label)
{
	Definition *definition;

	if (object->classId != RelationRelationId || object->objectSubId != 0)
		refuse_label("Only a relation can have one.");
	definition = parse_label(object->objectId, label);
	if (definition->is_dynamic && get_rel_relkind(object->objectId) != RELKIND_MATVIEW)
		refuse_label("Only a materialized view can have a target lag.");
	definition_announce(object->objectId);
}

void
definition_register_provider(void)
{
	register_label_provider(EXTENSION_NAME, check_label);
}
