/*
 * options.c
 *	  Turn a materialized view into a dynamic table and back, by its options.
 *
 * The options are target_lag, refresh_mode, warehouse and initialization_warehouse.  A
 * materialized view is a dynamic table exactly while it has a target lag.  Statements and SQL
 * functions alike pass options as a list of DefElems, where the action DEFELEM_DROP resets an
 * option.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "capture/slot_reserve.h"
#include "capture/status.h"
#include "catalog/extension.h"
#include "catalog/graph.h"
#include "catalog/locks.h"
#include "catalog/relation.h"
#include "catalog/warehouses.h"
#include "commands/options.h"
#include "commands/stored_settings.h"
#include "refresh/manual.h"
#include "refresh/table.h"
#include "refresh/target/result.h"
#include "util/settings.h"

void
options_extract(List **options, List **ours)
{
	ListCell *cell;

	foreach(cell, *options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (option->defnamespace != NULL && strcmp(option->defnamespace, EXTENSION_NAME) == 0)
		{
			*ours = lappend(*ours, option);
			*options = foreach_delete_current(*options, cell);
		}
	}
}

List *
options_append(List *options, const char *name, const char *value)
{
	return lappend(options, makeDefElemExtended(EXTENSION_NAME, pstrdup(name),
												value != NULL ? (Node *) makeString(pstrdup(value)) : NULL,
												value != NULL ? DEFELEM_SET : DEFELEM_DROP, -1));
}

bool
options_parse_either(const char *name, const char *value, const char *usual, const char *other)
{
	if (value == NULL || pg_strcasecmp(value, usual) == 0)
		return false;
	if (pg_strcasecmp(value, other) != 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("invalid value for option \"%s\": \"%s\"", name, value),
				 errhint("Use '%s' or '%s'.", usual, other)));
	return true;
}

/* The text to store for an option.  A warehouse is checked as the table's owner, or for a new table as the user. */
static const char *
option_value(const Definition *definition, DefElem *option)
{
	Oid role = OidIsValid(definition->relid) ? relation_owner(definition->relid) : GetUserId();

	if (strcmp(option->defname, "warehouse") == 0 || strcmp(option->defname, "initialization_warehouse") == 0)
		return warehouse_resolve(defGetString(option), role);
	return defGetString(option);
}

void
options_set(Definition *definition, List *options)
{
	List *seen = NIL;
	bool sets_any = false;
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);
		bool resets = option->defaction == DEFELEM_DROP;

		if (!resets && list_member(seen, makeString(option->defname)))
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					 errmsg("option \"%s\" is given more than once", option->defname)));
		if (!resets)
			seen = lappend(seen, makeString(option->defname));
		definition_set_option(definition, option->defname, resets ? NULL : option_value(definition, option));
		sets_any |= !resets;
	}
	if (sets_any && !definition->is_dynamic)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("a dynamic table needs a target lag"),
				 errhint("Add dynamic_tables.target_lag = '1 minute', or 'downstream' or 'manual'.")));
}

void
options_validate(List *options)
{
	Definition definition = {0};

	options_set(&definition, options);
}

void
options_await_capture(void)
{
	if (!OidIsValid(installed_extension()))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("extension \"%s\" is not installed in this database", EXTENSION_NAME),
				 errhint("Run CREATE EXTENSION %s.", EXTENSION_NAME)));
	settings_require_server();
	if (capture_await_epoch() == 0 && !slot_has_room())
		slot_report_no_room(WARNING);
}

/* Raise an error unless the relation can become a dynamic table. */
static void
require_adoptable(Oid relid)
{
	if (get_rel_relkind(relid) != RELKIND_MATVIEW || get_rel_persistence(relid) != RELPERSISTENCE_PERMANENT ||
		is_private_table(relid))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" cannot become a dynamic table", get_rel_name(relid)),
				 errdetail("Only a user's permanent materialized view can."),
				 errhint("Use CREATE MATERIALIZED VIEW ... WITH (dynamic_tables.target_lag = '1 minute').")));

	/* Wait for a plain REFRESH that is under way. */
	LockRelationOid(relid, RowExclusiveLock);
}

void
options_notice_faster_ancestors(Oid relid)
{
	GraphNode *target = graph_find(graph_load(relid), relid);
	ListCell *cell;

	if (target->definition->lag.kind != LAG_INTERVAL)
		return;
	foreach(cell, graph_pipeline(target, true))
	{
		const GraphNode *node = lfirst(cell);
		const TargetLag *lag = &node->definition->lag;

		if (lag->kind != LAG_DOWNSTREAM && lag->microseconds > target->definition->lag.microseconds)
			ereport(NOTICE,
					(errmsg("dynamic table \"%s\" will be refreshed as often as \"%s\" needs",
							get_rel_name(node->relid), get_rel_name(relid)),
					 errdetail("Their target lags are %s and %s.", lag->text, target->definition->lag.text)));
	}
}

/* Turn a dynamic table back into a plain materialized view, which keeps its rows. */
static void
make_plain(const Definition *definition)
{
	Assert(!definition->is_dynamic);

	LockRelationOid(definition->relid, AccessExclusiveLock);
	definition_write(definition);
	result_drop_index(definition->relid);
	refresh_forget(definition->relid);
}

void
options_apply(Oid relid, List *options, bool load)
{
	Definition *definition = definition_read(relid);
	Definition before = *definition;

	Assert(lock_is_held(relid, LOCK_TO_REDEFINE));

	options_set(definition, options);
	if (!definition->is_dynamic)
	{
		if (before.is_dynamic)
			make_plain(definition);
		return;
	}

	if (!before.is_dynamic)
	{
		require_adoptable(relid);
		stored_settings_capture(definition);
	}
	definition_write(definition);
	if (!before.is_dynamic && load)
		manual_refresh(relid, TRIGGER_CREATION);
	else if (!before.is_dynamic || definition->mode != before.mode)
		manual_validate(relid);
	if (definition->lag.microseconds != before.lag.microseconds)
		options_notice_faster_ancestors(relid);
}
