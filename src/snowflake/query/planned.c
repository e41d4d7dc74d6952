/*
 * planned.c
 *	  The tables that a script would have created by now, had it run.
 *
 * translate() creates nothing.  So that it still gives what execute() runs, a
 * probe sees each such table as an ephemeral relation with the same columns.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "snowflake/query/scope.h"

typedef struct PlannedTable
{
	const char *schema; /* NULL if it is not known */
	const char *name;
	TupleDesc columns; /* NULL if they are not known */
} PlannedTable;

typedef struct PlannedSubstitution
{
	const ScriptSession *session;
	QueryEnvironment *environment;
} PlannedSubstitution;

void
planned_add(ScriptScope *scope, ObjectName name, const char *query)
{
	ScriptSession *session = scope->statement->session;
	MemoryContext caller;
	PlannedTable *table;
	const char *schema = name.schema != NULL ? name.schema : session->schema;
	List *columns;
	ListCell *cell;

	if (scope->statement->mode != SCRIPT_TRANSLATED || scope->block != NULL)
		return;
	columns = query != NULL ? probe_query(scope, psprintf("SELECT * FROM (%s) AS planned", query)) : NIL;
	caller = MemoryContextSwitchTo(session->memory);
	table = palloc(sizeof(PlannedTable));
	*table = (PlannedTable){schema != NULL ? pstrdup(schema) : NULL, pstrdup(name.name),
							columns != NIL ? CreateTemplateTupleDesc(list_length(columns)) : NULL};
	foreach(cell, columns)
		TupleDescInitEntry(table->columns, (AttrNumber) (foreach_current_index(cell) + 1), ((ProbedColumn *) lfirst(cell))->name,
						   ((ProbedColumn *) lfirst(cell))->type, -1, 0);
	session->planned = lcons(table, session->planned);
	MemoryContextSwitchTo(caller);
}

static const PlannedTable *
find_planned(const ScriptSession *session, const RangeVar *name)
{
	const char *schema = name->schemaname != NULL ? name->schemaname : session->schema;
	ListCell *cell;

	foreach(cell, session->planned)
	{
		const PlannedTable *table = lfirst(cell);

		if (strcmp(table->name, name->relname) == 0 && (schema == NULL || table->schema == NULL || strcmp(table->schema, schema) == 0))
			return table;
	}
	return NULL;
}

/*
 * Make a name in a query refer to an ephemeral relation for the table.  Such a relation has no
 * schema, so a qualified name becomes a single identifier.  A bare name stays, as a CTE may have
 * that name.  If the columns are unknown, the name is made to refer to nothing, so that the probe
 * fails.
 */
static void
substitute(PlannedSubstitution *substitution, RangeVar *name, const PlannedTable *table)
{
	EphemeralNamedRelation relation = palloc0(sizeof(EphemeralNamedRelationData));

	if (name->schemaname != NULL || table->columns == NULL)
	{
		if (name->alias == NULL)
			name->alias = makeAlias(name->relname, NIL);
		name->relname = psprintf("%s.%s", name->schemaname != NULL ? name->schemaname : "", name->relname);
		name->schemaname = NULL;
	}
	relation->md = (EphemeralNamedRelationMetadataData){.name = name->relname, .tupdesc = table->columns, .enrtype = ENR_NAMED_TUPLESTORE};
	if (table->columns != NULL && get_ENR(substitution->environment, name->relname) == NULL)
		register_ENR(substitution->environment, relation);
}

static bool
substitute_all(Node *node, void *argument)
{
	PlannedSubstitution *substitution = argument;
	const PlannedTable *table = node != NULL && IsA(node, RangeVar) ? find_planned(substitution->session, (RangeVar *) node) : NULL;

	if (table != NULL)
		substitute(substitution, (RangeVar *) node, table);
	return node != NULL && raw_expression_tree_walker(node, substitute_all, argument);
}

QueryEnvironment *
planned_substitute(const ScriptSession *session, Node *query)
{
	PlannedSubstitution substitution = {session, create_queryEnv()};

	if (session->planned != NIL)
		(void) substitute_all(query, &substitution);
	return substitution.environment;
}
