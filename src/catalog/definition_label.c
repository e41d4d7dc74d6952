/*
 * definition_label.c
 *	  Convert between a Definition and the text of its security label.
 *
 * The label is a flat JSON object of strings (label.h), with these keys:
 *
 *   target_lag, refresh_mode,   the options of a dynamic table
 *   warehouse,
 *   initialization_warehouse
 *   suspended                   why it is suspended
 *   warn_unless.NAME,           the condition of an expectation
 *   fail_unless.NAME
 *   stream.OPTION               an option of a stream
 *   setting.NAME                a setting under which the query runs
 *   policy_on.TABLE             see Definition.accepted_policies
 *   tracker.ROLE                the role's OID
 *
 * Labels lie in users' dumps, so every later version must be able to read these keys.  An
 * owner can also write any label with SECURITY LABEL, so what a label says has no more
 * authority than the owner has.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/acl.h"

#include "catalog/definition_label.h"
#include "catalog/label.h"
#include "util/owner.h"

#define SETTING_PREFIX "setting."
#define POLICY_PREFIX "policy_on."
#define STREAM_PREFIX "stream."
#define WARN_PREFIX "warn_unless."
#define FAIL_PREFIX "fail_unless."

/* Indexed by RefreshMode and by Suspension. */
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

/* The index of the value in "names", ignoring case.  Raises an error if it is not there. */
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

/* Add an expectation to the definition.  Returns false if the key is not that of an expectation. */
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
 * Add a role to the definition's trackers, unless the role has been dropped.  The role is
 * found by the OID in the value, not by the name in the key, because a DROP ROLE or a rename
 * in another database cannot update this label.  Version 0.1.0 stored the word "allowed" in
 * place of the OID, and then the name decides.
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

/*
 * Put one key and value of a label into the definition.  An unknown key raises an error, and
 * so does a setting that a label must not hold.
 */
static void
parse_entry(Definition *definition, char *key, char *value)
{
	char *name;

	/* Most entries are settings, so try that prefix first. */
	if ((name = label_key_after(key, SETTING_PREFIX)) != NULL && owner_setting_is_storable(name))
		definition->settings = lappend(definition->settings, makeDefElem(name, (Node *) makeString(value), -1));
	else if ((name = label_key_after(key, POLICY_PREFIX)) != NULL)
		definition->accepted_policies = lappend(definition->accepted_policies, makeString(name));
	else if ((name = label_key_after(key, TRACKER_PREFIX)) != NULL)
		parse_tracker(definition, name, value);
	else if ((name = label_key_after(key, STREAM_PREFIX)) != NULL)
		definition->stream_options = lappend(definition->stream_options, makeDefElem(name, (Node *) makeString(value), -1));
	else if (strcmp(key, "suspended") == 0)
		definition->suspension = parse_choice(key, value, suspension_names, lengthof(suspension_names),
											  "Use dynamic_tables.suspend().");
	else if (!parse_expectation(definition, key, value))
		definition_set_option(definition, key, value);
}

Definition *
definition_parse_label(Oid relid, const char *label)
{
	Definition *definition = palloc0(sizeof(Definition));
	ListCell *cell;

	definition->relid = relid;
	definition->warehouse = DEFAULT_WAREHOUSE;
	foreach(cell, label != NULL ? label_parse(label) : NIL)
		parse_entry(definition, lfirst_node(DefElem, cell)->defname, defGetString(lfirst(cell)));
	return definition;
}

char *
definition_format_label(const Definition *definition)
{
	bool is_consumer = definition->is_dynamic || definition->stream_options != NIL;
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
	if (is_consumer && definition->suspension != NOT_SUSPENDED)
		label_append(&label, "", "suspended", suspension_names[definition->suspension]);
	foreach(cell, definition->is_dynamic ? definition->expectations : NIL)
	{
		const Expectation *expectation = lfirst(cell);

		label_append(&label, expectation->fails ? FAIL_PREFIX : WARN_PREFIX, expectation->name, expectation->condition);
	}
	foreach(cell, definition->stream_options)
		label_append(&label, STREAM_PREFIX, lfirst_node(DefElem, cell)->defname, defGetString(lfirst(cell)));
	foreach(cell, is_consumer ? definition->settings : NIL)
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
