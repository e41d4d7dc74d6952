/*
 * graph.h
 *	  Which dynamic tables read which.
 */
#ifndef DT_CATALOG_GRAPH_H
#define DT_CATALOG_GRAPH_H

#include "utils/hsearch.h"

#include "catalog/definition.h"

typedef struct GraphNode
{
	Oid relid;
	Definition *definition;
	List *views;	/* OIDs of the views that it reads through */
	List *bases;	/* OIDs of its inputs that are not dynamic tables */
	List *upstream; /* GraphNode: its inputs that are */

	/* Itself or its nearest ancestor that is suspended; or NULL. */
	struct GraphNode *suspended_by;

	/* A manual table on which alone it rests, and which the scheduler leaves be. */
	struct GraphNode *manual_root;

	/* The least of its own lag and its running consumers'; from graph_load_all(). */
	int64 effective_lag;

	int position; /* in Graph.nodes; -1 while its inputs are being added */
} GraphNode;

typedef struct Graph
{
	List *nodes; /* each after its inputs */
	HTAB *by_relid;
} Graph;

/*
 * These take no lock, so a table can be gone by the time that it is used.
 * A dynamic table and its ancestors: raises an error if they form a cycle.
 */
extern Graph *graph_load(Oid relid);

/* All of the database's, with any cycle cut. */
extern Graph *graph_load_all(void);

extern GraphNode *graph_find(const Graph *graph, Oid relid);

/* What a refresh of "target" takes in: GraphNodes, each after its inputs. */
extern List *graph_pipeline(GraphNode *target, bool scheduled);

/* The OIDs of the views that a view reads through. */
extern List *graph_views_under(Oid view);

/* Raises an error if a view, just replaced, leads back to itself. */
extern void graph_check_view(Oid view);

/* Raises an error if a dynamic table that read these would lead back to itself. */
extern void graph_check_inputs(Oid relid, List *relations);

extern bool graph_is_populated(Oid relid);

#endif
