/*
 * task_graph.c
 *	  Link tasks into graphs, and check those.
 *
 * A task names its "parents", after which it runs.  A "graph" is a task with no parents, its
 * "root", together with all that run after it.  It may also have one "finalizer", which names the
 * root and runs when all others have ended.  The tasks of a graph have one schema and one owner.
 *
 * Links are stored as names.  One that leads to no task of the same schema and owner is ignored, so
 * a graph can be read whatever was dropped or given away.
 */
#include "postgres.h"

#include "catalog/pg_namespace.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/value.h"
#include "storage/lmgr.h"

#include "compat.h"
#include "task/task_graph.h"

#define MAX_GRAPH_SIZE 1000

/* The objsubid of the lock on a schema that guards the links between its tasks. */
#define LINKS_LOCK_SUBID 1

static int
compare_tasks(const Task *left, const Task *right)
{
	if (left->schema != right->schema)
		return left->schema < right->schema ? -1 : 1;
	return strcmp(left->name, right->name);
}

static int
compare_cells(const ListCell *a, const ListCell *b)
{
	return compare_tasks(lfirst(a), lfirst(b));
}

static int
compare_with_cell(const void *key, const void *cell)
{
	return compare_tasks(key, lfirst((const ListCell *) cell));
}

/*
 * The task called "name" that has the schema and owner of "task"; or NULL.  "sorted" is in the
 * order of compare_tasks().
 */
static Task *
find_linked_task(List *sorted, const Task *task, const char *name)
{
	Task key = {.schema = task->schema, .name = name};
	ListCell *found = name == NULL || sorted == NIL
						  ? NULL
						  : bsearch(&key, sorted->elements, sorted->length, sizeof(ListCell), compare_with_cell);

	return found != NULL && ((Task *) lfirst(found))->owner == task->owner ? lfirst(found) : NULL;
}

static void
link_task(List *sorted, Task *task)
{
	Task *root = find_linked_task(sorted, task, task->options[TASK_FINALIZE]);
	ListCell *cell;

	foreach(cell, task->after)
	{
		Task *parent = find_linked_task(sorted, task, strVal(lfirst(cell)));

		if (parent == NULL)
			continue;
		task->parents = lappend(task->parents, parent);
		parent->children = lappend(parent->children, task);
	}
	task->finalizes = root;

	/* Of two finalizers keep the lower OID, so that check_finalizer() refuses the newer and names the older. */
	if (root != NULL && (root->finalizer == NULL || root->finalizer->oid > task->oid))
		root->finalizer = task;
}

List *
task_graph_load(Oid schema)
{
	List *tasks = task_list(schema);
	ListCell *cell;

	list_sort(tasks, compare_cells);
	foreach(cell, tasks)
		link_task(tasks, lfirst(cell));
	return tasks;
}

Task *
task_graph_reload(const Task *task)
{
	return find_linked_task(task_graph_load(task->schema), task, task->name);
}

/*
 * Returns a task and all its descendants, or its ancestors if "upwards".  Gives all of those the
 * same new mark.
 */
static List *
mark_reachable(Task *start, bool upwards)
{
	static uint64 last_mark;
	List *found = list_make1(start);
	ListCell *cell;

	start->mark = ++last_mark;
	for (int i = 0; i < list_length(found); i++)
	{
		const Task *task = list_nth(found, i);

		foreach(cell, upwards ? task->parents : task->children)
		{
			Task *next = lfirst(cell);

			if (next->mark != last_mark)
				found = lappend(found, next);
			next->mark = last_mark;
		}
	}
	return found;
}

List *
task_graph_tasks(Task *task)
{
	List *tasks = mark_reachable(task, false);

	return task->finalizer != NULL ? list_append_unique_ptr(tasks, task->finalizer) : tasks;
}

Task *
task_graph_root(Task *task)
{
	ListCell *cell;

	foreach(cell, mark_reachable(task->finalizes != NULL ? task->finalizes : task, true))
		if (task_is_root(lfirst(cell)))
			return lfirst(cell);
	return NULL;
}

int64
task_graph_version(Task *root)
{
	uint64 version = 0;
	ListCell *cell;

	foreach(cell, task_graph_tasks(root))
	{
		const Task *task = lfirst(cell);
		const char *label = task_format(task, false);

		version += hash_bytes_extended((const unsigned char *) label, (int) strlen(label),
									   (uint64) task->oid << 32 | task->owner);
	}
	return (int64) version;
}

void
task_graph_lock_links(Oid schema)
{
	LockDatabaseObject(NamespaceRelationId, schema, LINKS_LOCK_SUBID, ExclusiveLock);
}

#ifdef USE_ASSERT_CHECKING
static bool
links_are_locked(Oid schema)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, NamespaceRelationId, schema, LINKS_LOCK_SUBID);
	return compat_lock_is_held(&tag, ExclusiveLock);
}
#endif

static void
refuse_graph(const char *message, const char *hint)
{
	ereport(ERROR, (errcode(ERRCODE_INVALID_OBJECT_DEFINITION), errmsg_internal("%s", message), errhint("%s", hint)));
}

static void
check_finalizer(const Task *task)
{
	const Task *root = task->finalizes;

	Assert(root != NULL && root->finalizer != NULL);
	if (task->after != NIL || task->children != NIL)
		refuse_graph(psprintf("finalizer \"%s\" cannot have parents or children", task->name),
					 "A finalizer runs after every other task of its graph.");
	if (!task_is_root(root))
		refuse_graph(psprintf("task \"%s\" cannot have a finalizer, because it is not a root", root->name),
					 "Finalize the root of the graph.");
	if (root->finalizer != task)
		refuse_graph(psprintf("task \"%s\" already has the finalizer \"%s\"", root->name, root->finalizer->name),
					 "A graph has at most one finalizer.");
}

static void
check_no_cycle(Task *task)
{
	ListCell *cell;

	(void) mark_reachable(task, false);
	foreach(cell, task->parents)
	{
		const Task *parent = lfirst(cell);

		if (parent->mark == task->mark)
			refuse_graph(psprintf("task \"%s\" cannot run after \"%s\": that would form a cycle", task->name, parent->name),
						 "A task cannot run after itself or one of its descendants.");
	}
}

/*
 * Raises an error if a parent of the task does not descend from "root".  The root's descendants
 * must have its mark.
 */
static void
check_one_root(const Task *task, const Task *root)
{
	ListCell *cell;

	foreach(cell, task->parents)
	{
		Task *parent = lfirst(cell);

		if (parent->mark != root->mark)
		{
			const Task *other = task_graph_root(parent);

			refuse_graph(psprintf("task \"%s\" would have a second root: \"%s\" as well as \"%s\"", task->name,
								  (other != NULL ? other : parent)->name, root->name),
						 "A graph has one root.  Make one of the two run after the other.");
		}
	}
}

void
task_graph_check(const Task *written)
{
	List *tasks = task_graph_load(written->schema);
	Task *task = find_linked_task(tasks, written, written->name);
	List *affected;
	Task *root;
	ListCell *cell;

	Assert(links_are_locked(written->schema));
	Assert(task != NULL);
	check_no_cycle(task);
	foreach(cell, tasks)
	{
		const Task *other = lfirst(cell);

		if (other->finalizes != NULL &&
			(other == task || other->finalizes == task || other->finalizes == task->finalizes ||
			 list_member_ptr(task->parents, other)))
			check_finalizer(other);
	}

	affected = mark_reachable(task, false);
	root = task_graph_root(task);
	if (root == NULL)
		return;

	/* This also marks the root's descendants, for check_one_root(). */
	if (list_length(task_graph_tasks(root)) > MAX_GRAPH_SIZE)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("the graph of task \"%s\" would have more than %d tasks", root->name, MAX_GRAPH_SIZE)));
	foreach(cell, affected)
		check_one_root(lfirst(cell), root);
}
