/*
 * task_graph.h
 *	  Which tasks run after which.
 */
#ifndef DT_TASK_TASK_GRAPH_H
#define DT_TASK_TASK_GRAPH_H

#include "task/task.h"

/* task_list(), with the links between them filled in. */
extern List *task_graph_load(Oid schema);

/* The same task as part of its graph; NULL if it is gone. */
extern Task *task_graph_reload(const Task *task);

/* A task, its descendants and its finalizer, each once. */
extern List *task_graph_tasks(Task *task);

/* NULL if no root leads to it. */
extern Task *task_graph_root(Task *task);

/* Changes with the definition of any member, but not with a suspension. */
extern int64 task_graph_version(Task *root);

/* Raises an error if a task's links, just written, make an invalid graph. */
extern void task_graph_check(const Task *task);

#endif
