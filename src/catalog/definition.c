/*
 * definition.c
 *	  What users have declared about a relation.
 *
 * It is stored as a JSON object in the relation's security label, which every
 * mode of pg_dump carries.  A dynamic table's query is its view's own rule.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "commands/seclabel.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/definition.h"
#include "catalog/label.h"
#include "catalog/locks.h"
#include "catalog/private_table.h"
#include "catalog/unpublished.h"
#include "util/owner.h"
#include "util/settings.h"
#include "util/shared.h"

/* The label is flat: "setting.TimeZone" and "tracker.alice" are keys. */
#define SETTING_PREFIX "setting."
#define TRACKER_PREFIX "tracker."
#define POLICY_PREFIX "policy_on."
#define STREAM_PREFIX "stream."
#define WARN_PREFIX "warn_unless."
#define FAIL_PREFIX "fail_unless."

static const char *const mode_names[] = {"AUTO", "INCREMENTAL", "FULL"};
static const char *const suspension_names[] = {"", "USER_SUSPENDED", "SUSPENDED_DUE_TO_ERRORS", "OWNER_CHANGED"};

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
		definition->warehouse = value == NULL ? DEFAULT_WAREHOUSE : pstrdup(value);
	else if (strcmp(name, "initialization_warehouse") == 0)
		definition->initialization_warehouse = value == NULL ? NULL : pstrdup(value);
	else
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("unrecognized dynamic table option \"%s\"", name),
				 errhint("The options are target_lag, warehouse, initialization_warehouse and refresh_mode.")));
}

static bool
parse_expectation(Definition *definition, char *key, const char *condition)
{
	char *failing = label_key_after(key, FAIL_PREFIX);
	char *name = failing != NULL ? failing : label_key_after(key, WARN_PREFIX);
	Expectation *expectation;

	if (name == NULL)
		return false;
	expectation = palloc(sizeof(Expectation));
	*expectation = (Expectation){name, condition, failing != NULL};
	definition->expectations = lappend(definition->expectations, expectation);
	return true;
}

/*
 * The role's OID decides, because DROP ROLE or a rename in another database cannot
 * reach the label.  Version 0.1.0 stored the word "allowed" in its place.
 */
static void
parse_tracker(Definition *definition, const char *name, const char *value)
{
	Oid stored = atooid(value);
	Oid role = OidIsValid(stored) ? stored : get_role_oid(name, true);
	const char *current_name = GetUserNameFromId(role, true);

	if (current_name != NULL)
		definition->trackers = list_append_unique_oid(definition->trackers, role);
	if (current_name == NULL || !OidIsValid(stored) || strcmp(current_name, name) != 0)
		definition->has_outdated_tracker = true;
}

static void
parse_member(Definition *definition, char *key, char *value)
{
	char *setting = label_key_after(key, SETTING_PREFIX);
	char *tracker = label_key_after(key, TRACKER_PREFIX);
	char *stream_option = label_key_after(key, STREAM_PREFIX);
	char *filtered_source = label_key_after(key, POLICY_PREFIX);

	if (setting != NULL && owner_setting_is_storable(setting))
		definition->settings = lappend(definition->settings, makeDefElem(setting, (Node *) makeString(value), -1));
	else if (filtered_source != NULL)
		definition->accepted_policies = lappend(definition->accepted_policies, makeString(filtered_source));
	else if (tracker != NULL)
		parse_tracker(definition, tracker, value);
	else if (stream_option != NULL)
		definition->stream_options = lappend(definition->stream_options,
											 makeDefElem(stream_option, (Node *) makeString(value), -1));
	else if (strcmp(key, "suspended") == 0)
		definition->suspension = parse_choice(key, value, suspension_names, lengthof(suspension_names),
											  "Use dynamic_tables.suspend().");
	else if (!parse_expectation(definition, key, value))
		definition_set_option(definition, key, value);
}

static Definition *
parse_label(Oid relid, const char *label)
{
	Definition *definition = palloc0(sizeof(Definition));
	ListCell *cell;

	definition->relid = relid;
	definition->warehouse = DEFAULT_WAREHOUSE;
	foreach(cell, label != NULL ? label_parse(label) : NIL)
		parse_member(definition, lfirst_node(DefElem, cell)->defname, defGetString(lfirst(cell)));
	return definition;
}

static char *
format_label(const Definition *definition)
{
	StringInfoData label;
	ListCell *cell;

	initStringInfo(&label);
	if (definition->is_dynamic)
	{
		label_append(&label, "", "target_lag", definition->lag.text);
		label_append(&label, "", "refresh_mode", mode_names[definition->mode]);
		label_append(&label, "", "warehouse", definition->warehouse);
		label_append(&label, "", "initialization_warehouse", definition->initialization_warehouse);
	}
	if ((definition->is_dynamic || definition->stream_options != NIL) && definition->suspension != NOT_SUSPENDED)
		label_append(&label, "", "suspended", suspension_names[definition->suspension]);
	foreach(cell, definition->is_dynamic ? definition->expectations : NIL)
	{
		const Expectation *expectation = lfirst(cell);

		label_append(&label, expectation->fails ? FAIL_PREFIX : WARN_PREFIX, expectation->name, expectation->condition);
	}
	foreach(cell, definition->stream_options)
		label_append(&label, STREAM_PREFIX, lfirst_node(DefElem, cell)->defname, defGetString(lfirst(cell)));
	foreach(cell, definition->is_dynamic || definition->stream_options != NIL ? definition->settings : NIL)
		label_append(&label, SETTING_PREFIX, lfirst_node(DefElem, cell)->defname, defGetString(lfirst(cell)));
	foreach(cell, definition->is_dynamic ? definition->accepted_policies : NIL)
		label_append(&label, POLICY_PREFIX, strVal(lfirst(cell)), "accepted");
	foreach(cell, definition->trackers)
	{
		const char *name = GetUserNameFromId(lfirst_oid(cell), true);

		if (name != NULL)
			label_append(&label, TRACKER_PREFIX, name, psprintf("%u", lfirst_oid(cell)));
	}
	return label_finish(&label);
}

Definition *
definition_read(Oid relid)
{
	ObjectAddress address;

	ObjectAddressSet(address, RelationRelationId, relid);
	return parse_label(relid, GetSecurityLabel(&address, EXTENSION_NAME));
}

/* Other slots get the changes of a materialized view again once it is no longer dynamic. */
static void
show_to_other_slots(Oid relid)
{
	if (get_rel_relkind(relid) == RELKIND_MATVIEW && !is_private_table(relid))
		unpublished_mark(relid, false);
}

void
definition_write(const Definition *definition)
{
	ObjectAddress address;

	ObjectAddressSet(address, RelationRelationId, definition->relid);
	SetSecurityLabel(&address, EXTENSION_NAME, format_label(definition));
	if (!definition->is_dynamic)
		show_to_other_slots(definition->relid);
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
definition_find_trackers_by_name(Oid relid)
{
	ObjectAddress address = {RelationRelationId, relid, 0};
	const char *label = GetSecurityLabel(&address, EXTENSION_NAME);
	Definition *definition = parse_label(relid, label);
	ListCell *cell;

	if (definition->trackers == NIL && !definition->has_outdated_tracker)
		return;
	definition->trackers = NIL;
	foreach(cell, label_parse(label))
	{
		const char *name = label_key_after(lfirst_node(DefElem, cell)->defname, TRACKER_PREFIX);
		Oid role = name != NULL ? get_role_oid(name, true) : InvalidOid;

		if (OidIsValid(role))
			definition->trackers = lappend_oid(definition->trackers, role);
		else if (name != NULL)
			ereport(WARNING,
					(errcode(ERRCODE_UNDEFINED_OBJECT),
					 errmsg("role \"%s\" does not exist, so it is not allowed to track \"%s\"", name, get_rel_name(relid)),
					 errhint("Create the role, and call dynamic_tables.allow_tracking().")));
	}
	definition_write(definition);
}

void
definition_update_trackers(void)
{
	ListCell *cell;

	foreach(cell, definition_relids())
		if (definition_read(lfirst_oid(cell))->has_outdated_tracker)
			definition_remove_tracker(lfirst_oid(cell), InvalidOid);
}

void
definition_remove_tracker(Oid relid, Oid role)
{
	Definition *definition;

	lock_take(relid, LOCK_TO_REDEFINE, 0);
	LockRelationOid(relid, AccessShareLock);
	definition = definition_read(relid);
	definition->trackers = list_delete_oid(definition->trackers, role);
	definition_write(definition);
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
		show_to_other_slots(lfirst_oid(cell));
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
	return label_objects(RelationRelationId, EXTENSION_NAME);
}

/* Invalidations are transactional, and survive PREPARE TRANSACTION. */
void
definition_announce(Oid relid)
{
	if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid)))
		CacheInvalidateRelcacheByRelid(relid);
	if (!IsBinaryUpgrade && OidIsValid(installed_extension()))
		CacheInvalidateRelcacheByRelid(private_table_relid(PRIVATE_STATUS));
	shared_wake_after_transaction(ROLE_SCHEDULER);
	CommandCounterIncrement();
}

/* PostgreSQL has checked that the user owns the object. */
static void
check_label(const ObjectAddress *object, const char *label)
{
	Definition *definition;

	if (object->classId != RelationRelationId || object->objectSubId != 0)
		label_refuse("Only a relation can have one.");
	definition = parse_label(object->objectId, label);
	if (definition->is_dynamic && get_rel_relkind(object->objectId) != RELKIND_MATVIEW)
		label_refuse("Only a materialized view can have a target lag.");
	if (!definition->is_dynamic)
		show_to_other_slots(object->objectId);
	definition_announce(object->objectId);
}

void
definition_register_provider(void)
{
	register_label_provider(EXTENSION_NAME, check_label);
}
