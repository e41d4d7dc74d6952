/*
 * task_graph.h
 *	  Link tasks into graphs, and check those.
 */
#ifndef DT_TASK_TASK_GRAPH_H
#define DT_TASK_TASK_GRAPH_H

#include "task/task.h"

/* Like task_list(), with the links between the tasks filled in. */
extern List *task_graph_load(Oid schema);

/*
 * Read a task again, with its links and the other tasks of its schema.  NULL if it is gone or has
 * another owner.
 */
extern Task *task_graph_reload(const Task *task);

/* A linked task, its descendants and its finalizer, each once.  The task itself comes first. */
extern List *task_graph_tasks(Task *task);

/* The root of a linked task's graph; NULL if its links lead to none. */
extern Task *task_graph_root(Task *task);

/*
 * A hash that changes with the definition or owner of any task of the graph, but not when one is
 * suspended or resumed.  It is stored with each graph run.
 */
extern int64 task_graph_version(Task *root);

/*
 * Lock the links between a schema's tasks against other edits, until the end of the transaction.
 * Two edits that are each harmless could form a cycle together.  Take this before task_lock().
 */
extern void task_graph_lock_links(Oid schema);

/* Raises an error if a task's links, just written under that lock, make an invalid graph. */
extern void task_graph_check(const Task *task);

#endif
