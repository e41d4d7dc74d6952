/*
 * graph.c
 *	  Which dynamic tables read which.
 *
 * The graph is read from the dependencies that PostgreSQL records in pg_depend for a view's
 * rule, so loading it needs no planning and no lock on any source.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_rewrite.h"
#include "miscadmin.h"
#include "nodes/bitmapset.h"
#include "rewrite/rewriteSupport.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/graph.h"

/* The OIDs of the relations that the query of a view or a materialized view names. */
static List *
named_relations(Oid relid)
{
	Oid rule = get_rewrite_oid(relid, ViewSelectRuleName, true);
	Relation depend = table_open(DependRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	List *relids = NIL;

	ScanKeyInit(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(RewriteRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(rule));
	scan = systable_beginscan(depend, DependDependerIndexId, true, NULL, lengthof(keys), keys);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_depend row = (Form_pg_depend) GETSTRUCT(tuple);

		if (row->refclassid == RelationRelationId && row->refobjid != relid)
			relids = list_append_unique_oid(relids, row->refobjid);
	}
	systable_endscan(scan);
	table_close(depend, AccessShareLock);
	return relids;
}

/* Add a relation's inputs to *inputs, and the views that it reads them through to *views. */
static void
collect_inputs(Oid relid, List **inputs, List **views)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, named_relations(relid))
	{
		Oid input = lfirst_oid(cell);

		if (get_rel_relkind(input) != RELKIND_VIEW)
			*inputs = list_append_unique_oid(*inputs, input);
		else if (!list_member_oid(*views, input))
		{
			*views = lappend_oid(*views, input);
			collect_inputs(input, inputs, views);
		}
	}
}

static void
refuse_cycle(Oid reader, Oid input)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			 errmsg("dynamic table \"%s\" would depend on itself", get_rel_name(reader)),
			 errdetail("The cycle closes where \"%s\" reads \"%s\".", get_rel_name(reader), get_rel_name(input)),
			 errhint("A dynamic table cannot read itself, directly or through others. Read its sources instead.")));
}

bool
graph_is_populated(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	bool populated = HeapTupleIsValid(tuple) && ((Form_pg_class) GETSTRUCT(tuple))->relispopulated;

	if (HeapTupleIsValid(tuple))
		ReleaseSysCache(tuple);
	return populated;
}

/* Work out node->manual_root, from those of the node's inputs. */
static GraphNode *
sole_manual_root(const GraphNode *node)
{
	GraphNode *sole = NULL;
	ListCell *cell;

	if (node->bases != NIL)
		return NULL;
	foreach(cell, node->upstream)
	{
		GraphNode *input = lfirst(cell);
		GraphNode *root = input->definition->lag.kind == LAG_MANUAL && graph_is_populated(input->relid)
							  ? input
							  : input->manual_root;

		if (root == NULL || (sole != NULL && root != sole))
			return NULL;
		sole = root;
	}
	return sole;
}

/*
 * Add a dynamic table to the graph, after its ancestors, unless it is there already.  Returns
 * its node, or NULL if the relation is not a dynamic table.  An input whose own inputs are
 * still being added closes a cycle.
 */
static GraphNode *
add_node(Graph *graph, Oid relid, bool refuse_cycles)
{
	GraphNode *node = graph_find(graph, relid);
	Definition *definition;
	List *inputs = NIL;
	ListCell *cell;

	if (node != NULL || get_rel_relkind(relid) != RELKIND_MATVIEW)
		return node;
	definition = definition_read(relid);
	if (!definition->is_dynamic)
		return NULL;

	node = hash_search(graph->by_relid, &relid, HASH_ENTER, NULL);
	*node = (GraphNode){.relid = relid, .definition = definition, .position = -1};
	if (definition->suspension != NOT_SUSPENDED)
		node->suspended_by = node;

	collect_inputs(relid, &inputs, &node->views);
	foreach(cell, inputs)
	{
		GraphNode *input = add_node(graph, lfirst_oid(cell), refuse_cycles);

		if (input == NULL)
			node->bases = lappend_oid(node->bases, lfirst_oid(cell));
		else if (input->position >= 0)
		{
			node->upstream = lappend(node->upstream, input);
			if (node->suspended_by == NULL)
				node->suspended_by = input->suspended_by;
		}
		else if (refuse_cycles)
			refuse_cycle(relid, input->relid);
	}
	node->manual_root = sole_manual_root(node);
	node->effective_lag = definition->lag.microseconds;
	node->position = list_length(graph->nodes);
	graph->nodes = lappend(graph->nodes, node);
	return node;
}

static Graph *
empty_graph(void)
{
	Graph *graph = palloc0(sizeof(Graph));
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(GraphNode), .hcxt = CurrentMemoryContext};

	graph->by_relid = hash_create("dynamic table graph", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	return graph;
}

Graph *
graph_load(Oid relid)
{
	Graph *graph = empty_graph();

	add_node(graph, relid, true);
	return graph;
}

/*
 * Lower the effective lag of a node's inputs to the node's own.  Call it for consumers before
 * their inputs.
 */
static void
pass_lag_upstream(const GraphNode *node)
{
	ListCell *cell;

	if (node->suspended_by != NULL)
		return;
	foreach(cell, node->upstream)
	{
		GraphNode *input = lfirst(cell);

		Assert(input->position < node->position);
		if (input != node->manual_root)
			input->effective_lag = Min(input->effective_lag, node->effective_lag);
	}
}

Graph *
graph_load_all(void)
{
	Graph *graph = empty_graph();
	ListCell *cell;

	foreach(cell, definition_relids())
		add_node(graph, lfirst_oid(cell), false);
	for (int i = list_length(graph->nodes) - 1; i >= 0; i--)
		pass_lag_upstream(list_nth(graph->nodes, i));
	return graph;
}

GraphNode *
graph_find(const Graph *graph, Oid relid)
{
	return hash_search(graph->by_relid, &relid, HASH_FIND, NULL);
}

/*
 * Append a node to *pipeline, after its ancestors.  The walk stops short of "boundary", which
 * may be NULL.
 */
static void
add_to_pipeline(GraphNode *node, const GraphNode *boundary, Bitmapset **seen, List **pipeline)
{
	ListCell *cell;

	Assert(node->position >= 0);
	if (node == boundary || bms_is_member(node->position, *seen))
		return;
	check_stack_depth();
	*seen = bms_add_member(*seen, node->position);
	foreach(cell, node->upstream)
		add_to_pipeline(lfirst(cell), boundary, seen, pipeline);
	*pipeline = lappend(*pipeline, node);
}

List *
graph_pipeline(GraphNode *target, bool scheduled)
{
	Bitmapset *seen = NULL;
	List *pipeline = NIL;

	add_to_pipeline(target, scheduled ? target->manual_root : NULL, &seen, &pipeline);
	bms_free(seen);
	return pipeline;
}

List *
graph_views_under(Oid view)
{
	List *inputs = NIL;
	List *views = NIL;

	collect_inputs(view, &inputs, &views);
	return views;
}

void
graph_check_view(Oid view)
{
	Graph *graph = empty_graph();
	List *inputs = NIL;
	List *views = NIL;
	ListCell *cell;

	collect_inputs(view, &inputs, &views);
	foreach(cell, inputs)
		add_node(graph, lfirst_oid(cell), true);
}

void
graph_check_inputs(Oid relid, List *relations)
{
	List *inputs = list_copy(relations);
	List *views = NIL;
	ListCell *cell;

	foreach(cell, relations)
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_VIEW)
			collect_inputs(lfirst_oid(cell), &inputs, &views);
	foreach(cell, inputs)
		if (graph_find(graph_load(lfirst_oid(cell)), relid) != NULL)
			refuse_cycle(relid, lfirst_oid(cell));
}
