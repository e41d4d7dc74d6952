/*
 * owner.c
 *	  Run users' code as an object's owner, under the object's own settings.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "util/owner.h"
#include "util/process.h"
#include "util/session_defaults.h"
#include "util/text_settings.h"

/* The session's search path with "$user" resolved, so that it means the same to any later owner. */
static char *
resolved_search_path(void)
{
	StringInfoData path;
	ListCell *cell;

	initStringInfo(&path);
	foreach(cell, fetch_search_path(false))
		if (!isAnyTempNamespace(lfirst_oid(cell)))
			appendStringInfo(&path, "%s, ", quote_identifier(get_namespace_name(lfirst_oid(cell))));

	/* If pg_temp were left out, it would be searched first, and the caller's tables could hide others. */
	appendStringInfoString(&path, "pg_temp");
	return path.data;
}

List *
owner_capture_settings(void)
{
	List *settings = NIL;

	for (const TextSetting *setting = text_settings; setting->name != NULL; setting++)
	{
		const char *name = setting->name;
		char *value = strcmp(name, "search_path") == 0 ? resolved_search_path()
													   : pstrdup(GetConfigOption(name, false, false));

		settings = lappend(settings, makeDefElem(pstrdup(name), (Node *) makeString(value), -1));
	}
	return settings;
}

bool
owner_setting_is_fixed(const char *name)
{
	return text_settings_find(name) != NULL;
}

bool
owner_setting_is_storable(const char *name)
{
	static const char *const managed[] = {"client_encoding", "client_min_messages", "gin_fuzzy_search_limit",
										  "lock_timeout", "row_security", "seed"};
	char initial = (char) pg_ascii_tolower(name[0]);

	/* Comparing initials first is for speed: this runs for each setting of each label that is read. */
	for (size_t i = 0; i < lengthof(managed); i++)
		if (initial == managed[i][0] && pg_strcasecmp(name, managed[i]) == 0)
			return false;
	return !process_setting_is_reserved(name);
}

/* The value to use if this server rejects the stored one; NULL if the setting has no substitute. */
static const char *
substitute_for(const char *name)
{
	for (const TextSetting *setting = text_settings; setting->name != NULL; setting++)
		if (setting->substitute != NULL && pg_strcasecmp(name, setting->name) == 0)
			return setting->substitute;
	return NULL;
}

static bool
has_value(const char *name, const char *value)
{
	const char *present = GetConfigOption(name, true, false);

	return present != NULL && strcmp(present, value) == 0;
}

/*
 * Set a setting with only the rights that every role has, and return whether that worked.
 * Whoever wrote the label may have forged it, and may have had fewer rights than the present
 * owner.
 */
static bool
try_setting(const char *name, const char *value, GucAction action, int elevel)
{
	return set_config_option_ext(name, value, PGC_USERSET, PGC_S_SESSION, InvalidOid, action, true, elevel, false) != 0;
}

/*
 * Set a stored setting.  An invalid value raises an error, unless there is a substitute, or
 * the setting belongs to a library and is unknown or not for every role.
 */
static void
set_setting(const char *name, const char *value, GucAction action)
{
	const char *substitute;
	const GucFacts *setting;

	/* Setting some of these reads files or flushes caches, even if the value stays the same. */
	if (has_value(name, value))
		return;
	substitute = substitute_for(name);
	setting = guc_table_find(name);

	/*
	 * A custom setting may have been stored while it was only a placeholder.  Once its library
	 * is loaded, the setting may prove not to exist, or to be for superusers only.
	 */
	if (strchr(name, '.') != NULL && (setting == NULL || setting->context != PGC_USERSET))
		(void) try_setting(name, value, action, DEBUG1);
	else if (!try_setting(name, value, action, substitute != NULL ? DEBUG1 : ERROR))
		(void) try_setting(name, substitute, action, ERROR);
}

/* Set a setting until the current GUC nest level ends. */
static void
apply_setting(const char *name, const char *value)
{
	set_setting(name, value, GUC_ACTION_SAVE);
}

void
owner_set_for_session(List *settings)
{
	ListCell *cell;

	foreach(cell, settings)
		set_setting(lfirst_node(DefElem, cell)->defname, defGetString(lfirst(cell)), GUC_ACTION_SET);
}

List *
owner_missing_settings(List *settings)
{
	List *missing = NIL;
	ListCell *cell;

	foreach(cell, settings)
	{
		const char *name = lfirst_node(DefElem, cell)->defname;
		const char *value = defGetString(lfirst(cell));

		if (substitute_for(name) != NULL && !has_value(name, value) &&
			set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, false, DEBUG1, false) == 0)
			missing = lappend(missing, lfirst(cell));
	}
	return missing;
}

SavedIdentity
owner_enter(Oid owner, List *settings)
{
	SavedIdentity saved;
	ListCell *cell;

	Assert(IsTransactionState());
	GetUserIdAndSecContext(&saved.user, &saved.security_context);
	SetUserIdAndSecContext(owner, saved.security_context | SECURITY_RESTRICTED_OPERATION |
									  SECURITY_LOCAL_USERID_CHANGE);
	saved.settings_level = NewGUCNestLevel();
	saved.hidden_settings = guc_table_hidden_count();

	/* A notice can quote rows that the caller may not read. */
	if (!has_privs_of_role(saved.user, owner))
		apply_setting("client_min_messages", "error");
	apply_setting("row_security", "on");

	/* With this setting, a caller could make another role's table lose rows. */
	apply_setting("gin_fuzzy_search_limit", "0");
	apply_setting("search_path", "pg_catalog, pg_temp");
	defaults_apply_custom(settings);
	foreach(cell, settings)
		apply_setting(lfirst_node(DefElem, cell)->defname, defGetString(lfirst(cell)));
	return saved;
}

void
owner_leave(SavedIdentity saved)
{
	Assert(InSecurityRestrictedOperation());
	AtEOXact_GUC(false, saved.settings_level);
	SetUserIdAndSecContext(saved.user, saved.security_context);
	guc_table_reveal(saved.hidden_settings);
}
