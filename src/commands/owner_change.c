/*
 * owner_change.c
 *	  Keep a former owner's code from running with a new owner's rights.
 *
 * REASSIGN OWNED is how a role is retired, often in favour of a superuser who
 * has not read its tasks and queries.  Those would run unasked, so they are
 * suspended until the new owner resumes them.  A query of built-in and
 * extensions' functions alone goes on, as a view would.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/access.h"
#include "catalog/definition.h"
#include "catalog/private_table.h"
#include "commands/owner_change.h"
#include "delta/expr.h"
#include "delta/check_query.h"
#include "stream/declaration.h"
#include "task/task.h"

typedef struct Ownership
{
	Oid object;
	Oid owner;
} Ownership;

static List *
add_ownership(List *list, Oid object, Oid owner)
{
	Ownership *ownership = palloc(sizeof(Ownership));

	*ownership = (Ownership){object, owner};
	return lappend(list, ownership);
}

/* InvalidOid if another transaction has made the object since. */
static Oid
former_owner(List *before, Oid object)
{
	ListCell *cell;

	foreach(cell, before)
		if (((Ownership *) lfirst(cell))->object == object)
			return ((Ownership *) lfirst(cell))->owner;
	return InvalidOid;
}

static bool
gains_rights(Oid former, Oid owner)
{
	return !OidIsValid(former) || !has_privs_of_role(former, owner);
}

static bool
is_unvetted_function(Oid function, void *arg)
{
	return function_obstacle(function) != NULL ||
		   (function >= FirstNormalObjectId && !OidIsValid(getExtensionOfObject(ProcedureRelationId, function)));
}

static bool reads_unvetted(Oid relid, bool is_read_by_rule, List **seen);

static bool
is_unvetted_node(Node *node, void *seen)
{
	if (IsA(node, RangeTblEntry) && ((RangeTblEntry *) node)->rtekind == RTE_RELATION)
		return reads_unvetted(((RangeTblEntry *) node)->relid, ((RangeTblEntry *) node)->relkind == RELKIND_VIEW, seen);
	return IsA(node, CoerceToDomain) || check_functions_in_node(node, is_unvetted_function, NULL);
}

/* Policies and user mappings give each role rows of its own. */
static bool
reads_unvetted(Oid relid, bool is_read_by_rule, List **seen)
{
	Relation relation;
	bool found;

	if (list_member_oid(*seen, relid))
		return false;
	check_stack_depth();
	*seen = lappend_oid(*seen, relid);
	relation = relation_open(relid, AccessShareLock);
	found = relation->rd_rel->relrowsecurity || relation->rd_rel->relkind == RELKIND_FOREIGN_TABLE;
	for (int i = 0; is_read_by_rule && relation->rd_rules != NULL && i < relation->rd_rules->numLocks; i++)
		if (relation->rd_rules->rules[i]->event == CMD_SELECT)
			found |= expr_any(copyObjectImpl(linitial(relation->rd_rules->rules[i]->actions)), is_unvetted_node, seen);
	relation_close(relation, NoLock);
	return found;
}

static bool
runs_unvetted_code(const Definition *definition)
{
	const Stream *stream = declaration_read(definition->relid);
	List *seen = NIL;

	if (stream != NULL)
		return get_rel_relkind(stream->source) == RELKIND_VIEW && reads_unvetted(stream->source, true, &seen);
	return definition->is_dynamic && (definition->expectations != NIL || reads_unvetted(definition->relid, true, &seen));
}

static void
report_suspension(const char *noun, const char *name, const char *function, const char *qualified_name)
{
	ereport(WARNING,
			(errmsg("%s \"%s\" is suspended because its owner has changed", noun, name),
			 errdetail("Its former owner's code would run with the new owner's privileges."),
			 errhint("Review it, and then run SELECT dynamic_tables.%s(%s).", function, quote_literal_cstr(qualified_name))));
}

List *
owner_change_relation_owners(Oid relid)
{
	List *owners = NIL;
	ListCell *cell;

	foreach(cell, OidIsValid(relid) ? list_make1_oid(relid) : definition_relids())
		owners = add_ownership(owners, lfirst_oid(cell), access_owner(lfirst_oid(cell)));
	return owners;
}

/* A relation whose owner was changed is locked against all edits. */
void
owner_change_follow_relation(Oid relid, List *before)
{
	Definition *definition;

	if (!relation_is_uncommitted(relid) || !gains_rights(former_owner(before, relid), access_owner(relid)))
		return;
	definition = definition_read(relid);
	if (!runs_unvetted_code(definition))
		return;
	definition->suspension = SUSPENDED_BY_NEW_OWNER;
	definition_write(definition);
	report_suspension(definition->is_dynamic ? "dynamic table" : "stream", get_rel_name(relid), "resume",
					  access_qualified_name(relid));
}

/* By name and not by label, since another transaction may be adding one. */
List *
owner_change_task_owners(void)
{
	Relation catalog = table_open(ProcedureRelationId, AccessShareLock);
	List *owners = NIL;
	NameData first;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	namestrcpy(&first, TASK_NAME_PREFIX);
	ScanKeyInit(&key, Anum_pg_proc_proname, BTGreaterEqualStrategyNumber, F_NAMEGE, NameGetDatum(&first));
	scan = systable_beginscan(catalog, ProcedureNameArgsNspIndexId, true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_proc function = (Form_pg_proc) GETSTRUCT(tuple);

		if (strncmp(NameStr(function->proname), TASK_NAME_PREFIX, strlen(TASK_NAME_PREFIX)) == 0)
			owners = add_ownership(owners, function->oid, function->proowner);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return owners;
}

static bool
is_among(List *tasks, Oid schema, const char *name)
{
	ListCell *cell;

	foreach(cell, tasks)
		if (((Task *) lfirst(cell))->schema == schema && strcmp(((Task *) lfirst(cell))->name, name) == 0)
			return true;
	return false;
}

/* Such a task waits for its root's resumption.  Any other could join a graph that the new owner is running. */
static bool
follows_only(const Task *task, List *given)
{
	ListCell *cell;

	foreach(cell, task->after)
		if (!is_among(given, task->schema, strVal(lfirst(cell))))
			return false;
	return task->options[TASK_FINALIZE] != NULL ? is_among(given, task->schema, task->options[TASK_FINALIZE])
												: task->after != NIL;
}

static bool
may_start_unasked(const Task *task)
{
	return task->resumed_at != 0 || (task->suspension != NULL && strcmp(task->suspension, TASK_RESTORED) == 0);
}

void
owner_change_follow_tasks(List *before)
{
	List *given = NIL;
	ListCell *cell;

	foreach(cell, owner_change_task_owners())
	{
		const Ownership *now = lfirst(cell);
		Task *task = gains_rights(former_owner(before, now->object), now->owner) ? task_lock(now->object) : NULL;

		if (task != NULL)
			given = lappend(given, task);
	}
	foreach(cell, given)
	{
		Task *task = lfirst(cell);

		if (!may_start_unasked(task) || follows_only(task, given))
			continue;
		task->resumed_at = 0;
		task->suspension = suspension_name(SUSPENDED_BY_NEW_OWNER);
		task_write(task);
		report_suspension("task", task->name, "resume_task",
						  quote_qualified_identifier(get_namespace_name(task->schema), task->name));
	}
}
