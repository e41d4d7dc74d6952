/*
 * conversions.c
 *	  Follow Citus and TimescaleDB as they change how a table's rows are stored.
 *
 * A "conversion" is such a change: Citus moves a table's rows into shards, or TimescaleDB
 * compresses them.  Capture cannot follow the table afterwards, so its dynamic tables must read it
 * whole and its streams go stale.
 *
 * Those extensions convert tables in functions, or in utility hooks that run before ours and do
 * not call it.  But each conversion creates a relation or a trigger.  So a transaction that has
 * created either looks in their catalogs before it commits.
 *
 * Citus also drops the objects that depend on a table which it replaces, and creates the views
 * among them again.  That would lose a pipe, a dynamic table or a stream, so it is refused.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "nodes/parsenodes.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "capture/tracking.h"
#include "catalog/definition.h"
#include "catalog/extension.h"
#include "catalog/relation.h"
#include "commands/conversions.h"
#include "pipe/pipe.h"
#include "source/citus.h"
#include "source/obstacle.h"
#include "source/replica_identity.h"
#include "source/timescale.h"
#include "stream/obstacles.h"
#include "stream/source_ddl.h"
#include "stream/statement.h"

/* How TimescaleDB's names for the tables that hold compressed rows begin. */
#define COMPRESSED_CHUNK_PREFIX "compress_hyper_"

/* A dynamic table or stream that this transaction dropped. */
typedef struct DroppedView
{
	Oid schema;
	const char *name;
	bool is_stream;
} DroppedView;

/* What the current transaction has done.  The lists are in TopTransactionContext. */
static List *created_relations; /* OIDs, some perhaps of rolled back subtransactions */
static bool has_created_trigger;
static bool rearranges_chunks; /* it has called a procedure that moves rows or chunks, which streams cannot follow */
static List *dropped_views;	   /* of DroppedView */

/*
 * If a tracked table can no longer be captured, end its streams, and invalidate it so that the
 * scheduler refreshes its dynamic tables, which then stop following its changes.
 */
static void
follow_table(Oid relid)
{
	const char *obstacle = tracking_is_on(relid) ? extension_obstacle(relid) : NULL;

	if (obstacle == NULL)
		return;
	CacheInvalidateRelcacheByRelid(relid);
	obstacles_end_streams(relid, obstacle);
}

/* The same for these tables and all their partitions and children. */
static void
follow_tables(List *relids)
{
	ListCell *root;
	ListCell *table;

	foreach(root, relids)
		foreach(table, find_all_inheritors(lfirst_oid(root), NoLock, NULL))
			follow_table(lfirst_oid(table));
}

static void
refuse_for_pipe(const Pipe *pipe)
{
	ereport(ERROR,
			(errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			 errmsg("Citus cannot convert a table that pipe \"%s\" loads into", pipe->name),
			 errhint("Drop the pipe first.")));
}

/* To manage a local table, Citus renames it to a shard, and makes another under its name. */
static void
refuse_pipes_into_new_shards(void)
{
	ListCell *cell;

	foreach(cell, pipe_functions())
	{
		const Pipe *pipe = pipe_read_unlocked(lfirst_oid(cell));

		if (pipe != NULL && relation_is_uncommitted(pipe->target) && citus_is_shard(pipe->target))
			refuse_for_pipe(pipe);
	}
}

/* TimescaleDB adds a chunk to a hypertable without a statement that source_ddl.c would see. */
static void
follow_new_chunks(List *created)
{
	ListCell *cell;

	foreach(cell, created)
	{
		Oid relid = lfirst_oid(cell);
		Oid hypertable = get_rel_relkind(relid) == RELKIND_RELATION ? timescale_hypertable_of(relid) : InvalidOid;

		if (!OidIsValid(hypertable))
			continue;
		if (!rearranges_chunks)
			stream_ddl_note_new_chunk(relid, hypertable);
		replica_identity_undo_copy(relid, hypertable);
	}
}

void
conversions_before_using_streams(void)
{
	if (created_relations == NIL || !timescale_is_installed() || !OidIsValid(installed_extension()))
		return;
	PushActiveSnapshot(GetTransactionSnapshot());
	follow_new_chunks(list_copy(created_relations));
	PopActiveSnapshot();
}

/* The table whose drop begins with this relation: itself, or the one whose long values it indexes.  Or InvalidOid. */
static Oid
table_dropped_with(Oid relid, char kind)
{
	Oid table = InvalidOid;
	int32 column;

	if (kind == RELKIND_RELATION)
		return relid;

	/* REINDEX CONCURRENTLY drops such an index too, but has marked it as invalid. */
	if (kind == RELKIND_INDEX && get_rel_namespace(relid) == PG_TOAST_NAMESPACE && get_index_isvalid(relid))
		(void) sequenceIsOwned(IndexGetRelation(relid, false), DEPENDENCY_INTERNAL, &table, &column);
	return table;
}

/*
 * TimescaleDB drops chunks without DROP TABLE, so log a chunk's rows as deletes while they can still be
 * read.  A cascade from another kind of object is refused instead (stream/statement.c).
 */
static void
before_dropping_chunk(Oid chunk)
{
	const StreamStatement *statement = stream_statement_current();
	Oid hypertable;

	if (statement != NULL && (IsA(statement->node, DropOwnedStmt) ||
							  (IsA(statement->node, DropStmt) && ((DropStmt *) statement->node)->removeType != OBJECT_TABLE)))
		return;
	hypertable = OidIsValid(chunk) && OidIsValid(installed_extension()) ? timescale_hypertable_of(chunk) : InvalidOid;
	if (!OidIsValid(hypertable) || rearranges_chunks)
		return;
	PushActiveSnapshot(GetTransactionSnapshot());

	/* This runs twice for a chunk with long values, and the first time leaves an offset that ends here. */
	if (list_member_oid(created_relations, chunk) && offset_list_consumers(chunk) == NIL)
		stream_ddl_note_new_chunk(chunk, hypertable);
	stream_ddl_note_detached_partition(chunk, list_make1_oid(hypertable), list_make1_oid(chunk));
	PopActiveSnapshot();
}

/* Look for the conversions of this transaction.  "created" are the OIDs of the relations that it created. */
static void
before_commit(List *created)
{
	List *in_citus;

	if (!citus_is_installed() && !timescale_is_installed())
		return;
	CommandCounterIncrement();
	if (!OidIsValid(installed_extension()))
		return;
	PushActiveSnapshot(GetTransactionSnapshot());
	in_citus = citus_tables_changed();
	if (in_citus != NIL)
		refuse_pipes_into_new_shards();
	follow_tables(in_citus);
	follow_tables(timescale_tables_changed());
	follow_new_chunks(created);
	if (rearranges_chunks)
		obstacles_refuse_rearranged_chunks();
	PopActiveSnapshot();
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	List *created = created_relations;
	bool may_have_converted = created != NIL || has_created_trigger || rearranges_chunks;

	created_relations = dropped_views = NIL;
	has_created_trigger = false;
	if (may_have_converted && (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE))
		before_commit(created);
	rearranges_chunks = false;
}

static DroppedView *
find_dropped_view(Oid schema, const char *name)
{
	ListCell *cell;

	foreach(cell, dropped_views)
	{
		DroppedView *view = lfirst(cell);

		if (view->schema == schema && strcmp(view->name, name) == 0)
			return view;
	}
	return NULL;
}

/*
 * Note a dynamic table or stream for refuse_recreation().  Only the last view to be dropped under
 * a name counts.
 */
static void
before_dropping_view(Oid relid)
{
	const Definition *definition = definition_read(relid);
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	DroppedView *view = palloc(sizeof(DroppedView));

	*view = (DroppedView){get_rel_namespace(relid), get_rel_name(relid), definition->stream_options != NIL};
	dropped_views = list_delete_ptr(dropped_views, find_dropped_view(view->schema, view->name));
	if (definition->is_dynamic || view->is_stream)
		dropped_views = lappend(dropped_views, view);
	MemoryContextSwitchTo(caller);
}

/* Citus creates a view from its query alone, without the label that makes it a dynamic table or stream. */
static void
refuse_recreation(const RangeVar *name)
{
	const DroppedView *view;

	if (dropped_views == NIL || !citus_is_converting())
		return;
	view = find_dropped_view(RangeVarGetCreationNamespace(name), name->relname);
	if (view != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				 view->is_stream ? errmsg("Citus cannot convert a table that stream \"%s\" depends on", view->name)
								 : errmsg("Citus cannot convert a table that dynamic table \"%s\" depends on", view->name),
				 errdetail("Citus would drop it, and create a plain view in its place."),
				 view->is_stream ? errhint("Consume the stream and drop it, and then run this statement again.")
								 : errhint("Drop the dynamic table, run this statement, and create the dynamic table again.")));
}

void
conversions_before_dropping_relation(Oid relid)
{
	char kind = get_rel_relkind(relid);

	if ((kind == RELKIND_VIEW || kind == RELKIND_MATVIEW) && citus_is_installed())
		before_dropping_view(relid);

	/*
	 * A transaction that compresses a chunk, decompresses it and turns compression off leaves
	 * nothing to find at its commit.  So look now, as it drops the compressed chunk.
	 */
	if (kind == RELKIND_RELATION && list_member_oid(created_relations, relid) &&
		strncmp(get_rel_name(relid), COMPRESSED_CHUNK_PREFIX, strlen(COMPRESSED_CHUNK_PREFIX)) == 0 &&
		OidIsValid(installed_extension()))
		follow_tables(timescale_tables_changed());
	if ((kind == RELKIND_RELATION || kind == RELKIND_INDEX) && timescale_is_installed())
		before_dropping_chunk(table_dropped_with(relid, kind));
}

/* Citus drops the old table with CASCADE, which would take a pipe with its offset tokens and dead letters. */
void
conversions_before_dropping_function(Oid function)
{
	const Pipe *pipe = citus_is_converting() ? pipe_read_unlocked(function) : NULL;

	if (pipe != NULL)
		refuse_for_pipe(pipe);
}

void
conversions_note_new_relation(Oid relid)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	created_relations = lappend_oid(created_relations, relid);
	MemoryContextSwitchTo(caller);
}

void
conversions_note_new_trigger(void)
{
	has_created_trigger = true;
}

static void
before_call(Oid procedure)
{
	static const char *const names[] = {"merge_chunks", "split_chunk", "attach_chunk", "detach_chunk"};

	for (size_t i = 0; i < lengthof(names); i++)
		if (strcmp(get_func_name(procedure), names[i]) == 0 && timescale_is_installed() &&
			OidIsValid(getExtensionOfObject(ProcedureRelationId, procedure)))
		{
			conversions_before_using_streams();
			rearranges_chunks = true;
		}
}

void
conversions_before_statement(const Node *statement)
{
	if (IsA(statement, ViewStmt))
		refuse_recreation(((const ViewStmt *) statement)->view);
	else if (IsA(statement, CreateTableAsStmt))
		refuse_recreation(((const CreateTableAsStmt *) statement)->into->rel);
	else if (IsA(statement, CallStmt))
		before_call(((const CallStmt *) statement)->funcexpr->funcid);
}

void
conversions_register_callback(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
}
