/*
 * graph.h
 *	  Which dynamic tables read which.
 *
 * The "sources" of a dynamic table are the relations that its query reads, with each view
 * replaced by what that view reads.  A "manual table" is a dynamic table whose target lag is
 * 'manual', which is never due by itself.
 *
 * A graph is a copy of what the catalogs said when it was loaded.  Loading locks none of its
 * relations, so a table may have been changed or dropped by the time that its node is used.  A
 * caller that needs certainty locks the tables and loads the graph again.
 */
#ifndef DT_CATALOG_GRAPH_H
#define DT_CATALOG_GRAPH_H

#include "utils/hsearch.h"

#include "catalog/definition.h"

/* One dynamic table. */
typedef struct GraphNode
{
	Oid relid;
	Definition *definition;
	List *views;	/* the OIDs of the views that it reads through */
	List *bases;	/* the OIDs of its sources that are not dynamic tables */
	List *upstream; /* the GraphNodes of its sources that are dynamic tables */

	/* The node itself if it is suspended, or else one of its ancestors that is; or NULL. */
	struct GraphNode *suspended_by;

	/*
	 * If all of this table's data comes from one populated manual table, directly or through
	 * other dynamic tables: that table.  A scheduled refresh then leaves the manual table as
	 * it is.  Otherwise NULL, and a scheduled refresh includes every manual ancestor, so
	 * that all sources are at one instant.
	 */
	struct GraphNode *manual_root;

	/*
	 * How fresh the table must be kept, in microseconds, or NO_LAG.  It is the table's own
	 * target lag, which graph_load_all() lowers to that of any descendant whose scheduled
	 * refreshes include this table.
	 */
	int64 effective_lag;

	int position; /* in Graph.nodes; -1 while the node's sources are being added */
} GraphNode;

typedef struct Graph
{
	List *nodes;	/* GraphNodes, each after its sources */
	HTAB *by_relid; /* holds the nodes */
} Graph;

/*
 * Load a dynamic table and its ancestors, and raise an error if they form a cycle.  The graph
 * is empty if the relation is not a dynamic table.
 */
extern Graph *graph_load(Oid relid);

/* Load all dynamic tables of the database.  An edge that would close a cycle is left out. */
extern Graph *graph_load_all(void);

/* Returns NULL if the relation is not in the graph. */
extern GraphNode *graph_find(const Graph *graph, Oid relid);

/*
 * The GraphNodes that a refresh of "target" includes, each after its sources, so that "target"
 * is last.  A scheduled refresh leaves out the target's manual_root and that table's
 * ancestors.
 */
extern List *graph_pipeline(GraphNode *target, bool scheduled);

/* The OIDs of the views that a view reads, directly or through other views. */
extern List *graph_views_under(Oid view);

/*
 * Raise an error if the dynamic tables that a view reads form a cycle.  Call it after
 * replacing the view.
 */
extern void graph_check_view(Oid view);

/* Raise an error if a dynamic table would depend on itself, were its query to read these relations. */
extern void graph_check_inputs(Oid relid, List *relations);

/* Is the materialized view populated?  False if it does not exist. */
extern bool graph_is_populated(Oid relid);

#endif
