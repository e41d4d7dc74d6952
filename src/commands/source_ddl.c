/*
 * source_ddl.c
 *	  Follow the statements that change what a source is made of.
 *
 * A partition or child that comes or goes decodes as nothing, so its consumers
 * are told from here.  None of this waits for capture.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_rewrite.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/access.h"
#include "catalog/definition.h"
#include "catalog/private_table.h"
#include "commands/command_target.h"
#include "commands/source_ddl.h"
#include "internals/deadlock_check.h"
#include "pipe/pipe_tables.h"
#include "refresh/inputs.h"
#include "source/identity_dump.h"
#include "source/partitions.h"
#include "source/publications.h"
#include "stream/source_ddl.h"

static void
note_departure(Oid member, List *ancestors, List *doomed)
{
	if (ancestors == NIL || offset_list_consumers(member) == NIL)
		return;

	/* NO INHERIT does not lock the child's own children. */
	deadlock_become_victim();
	LockRelationOid(member, AccessExclusiveLock);
	inputs_note_detached_partition(member, ancestors);
	stream_ddl_note_detached_partition(member, ancestors, doomed);
}

static void
before_drop(Oid relid)
{
	List *ancestors = OidIsValid(relid) ? partitions_ancestors(relid) : NIL;
	List *doomed;
	ListCell *cell;

	if (ancestors == NIL || !access_is_owner(relid, GetUserId()))
		return;

	/* In the order in which the statement will lock them. */
	if (get_rel_relispartition(relid))
		LockRelationOid(linitial_oid(ancestors), AccessExclusiveLock);
	LockRelationOid(relid, AccessExclusiveLock);
	if (get_rel_name(relid) == NULL)
		return;
	doomed = partitions_whole_tree(relid, AccessExclusiveLock);
	foreach(cell, doomed)
		note_departure(lfirst_oid(cell), partitions_ancestors(lfirst_oid(cell)), doomed);
}

/*
 * Columns are matched by name, and a half detached partition will not get the
 * new one.  So its consumers take leave of it now, and not at FINALIZE.
 */
static void
before_renaming_column(Oid relid)
{
	List *reached;
	List *missed;
	ListCell *cell;

	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE || !access_is_owner(relid, GetUserId()))
		return;
	LockRelationOid(relid, AccessExclusiveLock);
	if (get_rel_name(relid) == NULL)
		return;
	reached = find_all_inheritors(relid, AccessExclusiveLock, NULL);
	missed = list_difference_oid(partitions_whole_tree(relid, NoLock), reached);
	foreach(cell, missed)
		note_departure(lfirst_oid(cell), list_difference_oid(partitions_ancestors(lfirst_oid(cell)), missed), NIL);
}

/* The dynamic table or stream whose rule this is; or InvalidOid. */
static Oid
consumer_of_rule(Oid rule)
{
	Relation pg_rewrite = table_open(RewriteRelationId, AccessShareLock);
	HeapTuple tuple = get_catalog_object_by_oid(pg_rewrite, Anum_pg_rewrite_oid, rule);
	Oid relid = tuple != NULL ? ((Form_pg_rewrite) GETSTRUCT(tuple))->ev_class : InvalidOid;

	table_close(pg_rewrite, AccessShareLock);
	return OidIsValid(relid) && (is_dynamic_table(relid) || definition_read(relid)->stream_options != NIL) ? relid : InvalidOid;
}

static Oid
consumer_of_column(Oid relid, AttrNumber attno)
{
	Relation pg_depend = table_open(DependRelationId, AccessShareLock);
	Oid consumer = InvalidOid;
	ScanKeyData keys[3];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(RelationRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	ScanKeyInit(&keys[2], Anum_pg_depend_refobjsubid, BTEqualStrategyNumber, F_INT4EQ, Int32GetDatum(attno));
	scan = systable_beginscan(pg_depend, DependReferenceIndexId, true, NULL, lengthof(keys), keys);
	while (!OidIsValid(consumer) && (tuple = systable_getnext(scan)) != NULL)
		if (((Form_pg_depend) GETSTRUCT(tuple))->classid == RewriteRelationId)
			consumer = consumer_of_rule(((Form_pg_depend) GETSTRUCT(tuple))->objid);
	systable_endscan(scan);
	table_close(pg_depend, AccessShareLock);
	return consumer;
}

/* PostgreSQL would refuse too, but it speaks of a rule and gives no hint. */
static void
refuse_new_type(const RangeVar *name, const char *column)
{
	Oid relid = command_target_find(name);
	AttrNumber attno = OidIsValid(relid) ? get_attnum(relid, column) : InvalidAttrNumber;
	Oid consumer = attno > 0 && access_is_owner(relid, GetUserId()) ? consumer_of_column(relid, attno) : InvalidOid;

	if (OidIsValid(consumer))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot alter type of a column used by a view or rule"),
				 errdetail("%s %s reads column \"%s\".", is_dynamic_table(consumer) ? "Dynamic table" : "Stream",
						   access_qualified_name(consumer), column),
				 errhint("Drop that, alter the column and create it again, all in one transaction.")));
}

/* A command of the same statement may drop the consumer first, by a cascade. */
static void
before_alter(const AlterTableStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->cmds)
		if (lfirst_node(AlterTableCmd, cell)->behavior == DROP_CASCADE)
			return;
	foreach(cell, statement->cmds)
		if (lfirst_node(AlterTableCmd, cell)->subtype == AT_AlterColumnType)
			refuse_new_type(statement->relation, lfirst_node(AlterTableCmd, cell)->name);
}

static List *
with_ancestors(Oid relid)
{
	return lappend_oid(partitions_ancestors(relid), relid);
}

static void
note_arrival(List *members, List *ancestors)
{
	stream_ddl_note_attached_partition(members, ancestors);
	identity_dump_follow_attach(members, ancestors);
}

static void
after_attach(Oid parent, Oid child)
{
	tracking_check_publications_under(child);
	note_arrival(partitions_of(child, true, NoLock), with_ancestors(parent));
}

static void
after_detach(Oid parent, Oid child)
{
	List *former = with_ancestors(parent);
	ListCell *cell;

	foreach(cell, partitions_whole_tree(child, NoLock))
		note_departure(lfirst_oid(cell), list_difference_oid(former, partitions_ancestors(lfirst_oid(cell))), NIL);
}

static void
after_command(Oid relid, const AlterTableCmd *command)
{
	switch (command->subtype)
	{
		case AT_AttachPartition:
			after_attach(relid, command_target_find(castNode(PartitionCmd, command->def)->name));
			break;
		case AT_DetachPartition:
		case AT_DetachPartitionFinalize:
			after_detach(relid, command_target_find(castNode(PartitionCmd, command->def)->name));
			break;
		case AT_AddInherit:
			after_attach(command_target_find(castNode(RangeVar, command->def)), relid);
			break;
		case AT_DropInherit:
			after_detach(command_target_find(castNode(RangeVar, command->def)), relid);
			break;
		case AT_AddColumn:
		case AT_SetLogged:
			/* A generated column, or a table that can be published again. */
			tracking_check_publications_under(relid);
			break;
		case AT_EnableRowSecurity:
			pipe_tables_follow_target(relid);
			break;
		default:
			break;
	}
}

static void
after_statement(const Node *statement)
{
	ListCell *cell;

	if (IsA(statement, AlterTableStmt))
	{
		Oid relid = command_target_find(((const AlterTableStmt *) statement)->relation);

		foreach(cell, OidIsValid(relid) ? ((const AlterTableStmt *) statement)->cmds : NIL)
			after_command(relid, lfirst(cell));
	}
	else if (IsA(statement, AlterObjectSchemaStmt))
	{
		const AlterObjectSchemaStmt *move = (const AlterObjectSchemaStmt *) statement;
		Oid relid = get_relname_relid(move->relation->relname, get_namespace_oid(move->newschema, true));

		/* The new schema may be published. */
		tracking_check_publications_under(relid);
		identity_dump_record_consumers(relid);
	}
	else
	{
		Oid relid = command_target_find_conflict(((const CreateStmt *) statement)->relation);

		if (OidIsValid(relid))
			note_arrival(partitions_of(relid, false, NoLock), partitions_ancestors(relid));
	}
}

static bool
may_change_sources(void)
{
	return !XactReadOnly && OidIsValid(installed_extension());
}

static bool
creates_member(const CreateStmt *statement)
{
	return statement->inhRelations != NIL &&
		   !(statement->if_not_exists && OidIsValid(command_target_find_conflict(statement->relation)));
}

Node *
source_ddl_before_statement(Node *statement)
{
	bool follows = false;
	ListCell *cell;

	if (IsA(statement, DropStmt) && ((DropStmt *) statement)->removeType == OBJECT_TABLE && may_change_sources())
		foreach(cell, ((DropStmt *) statement)->objects)
			before_drop(command_target_find(makeRangeVarFromNameList(lfirst(cell))));
	else if (IsA(statement, RenameStmt) && ((RenameStmt *) statement)->renameType == OBJECT_COLUMN && may_change_sources())
		before_renaming_column(command_target_find(((RenameStmt *) statement)->relation));
	else if (IsA(statement, AlterTableStmt))
		follows = ((AlterTableStmt *) statement)->objtype == OBJECT_TABLE ||
				  ((AlterTableStmt *) statement)->objtype == OBJECT_FOREIGN_TABLE;
	else if (IsA(statement, AlterObjectSchemaStmt))
		follows = ((AlterObjectSchemaStmt *) statement)->objectType == OBJECT_TABLE;
	else if (IsA(statement, CreateStmt) || IsA(statement, CreateForeignTableStmt))
		follows = creates_member((CreateStmt *) statement);
	if (!follows || !may_change_sources())
		return NULL;
	if (IsA(statement, AlterTableStmt))
		before_alter((AlterTableStmt *) statement);

	/* The statement's own tree does not come back unchanged. */
	return copyObject(statement);
}

void
source_ddl_after_statement(const Node *statement)
{
	if (statement == NULL || !OidIsValid(installed_extension()))
		return;

	/* DETACH CONCURRENTLY leaves no snapshot, and writing the log needs one. */
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	after_statement(statement);
	PopActiveSnapshot();
}
