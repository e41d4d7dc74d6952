/*
 * migrations.c
 *	  Run a statement so that the streams whose rows it changes keep their pending changes.
 *
 * A migration (stream/migration.c) must begin before the statement, but whether a view is
 * redefined shows only after it.  So a statement that may redefine one first runs as a "trial".
 * Usually no stream's view has changed, and the trial stands.  Otherwise it is rolled back, and
 * the statement runs again between the two halves of each migration.
 *
 * A migration locks the stream and then its tables, as a consumer does.  A transaction that has
 * written a table and then reads the stream can still make a deadlock.  The statement is the
 * victim of that, releases its locks, and tries again.
 *
 * Another transaction may be creating a stream, or changing what a stream's view reads, unseen.
 * Its locks on relations and functions then make the statement wait.  So the streams are listed
 * again after the statement, which is run anew if it has changed one that it did not know of.
 *
 * This code runs for every utility statement of every database, so it looks at the statement's
 * type before it looks in any catalog.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/sinval.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/access.h"
#include "catalog/extension.h"
#include "catalog/locks.h"
#include "catalog/version.h"
#include "commands/command_target.h"
#include "commands/conversions.h"
#include "commands/migrations.h"
#include "compat.h"
#include "internals/deadlock_check.h"
#include "source/partitions.h"
#include "stream/continuity.h"
#include "stream/migration.h"
#include "stream/redefinition.h"
#include "stream/refusal.h"

/* How often a statement runs before it gives in to deadlocks. */
#define MAX_TRIES 20

/* Which streams on views a type of statement may redefine. */
typedef enum StatementScope
{
	SCOPE_NONE,
	SCOPE_RELATIONS, /* those that read a relation which it names */
	SCOPE_OBJECTS,	 /* those that use a function, an operator or a type which is not built in */
	SCOPE_ALL
} StatementScope;

typedef struct MigratingStatement
{
	const UtilityCall *call;
	void (*process)(UtilityCall *call);
	StatementScope scope;
	uint64 invalidations;		 /* SharedInvalidMessageCounter when the streams were listed */
	bool is_outdated;			 /* they must be listed again */
	List *relations;			 /* for SCOPE_RELATIONS, the result of relations_of() */
	List *seen;					 /* OIDs of the streams that were considered */
	const AlterTableStmt *alter; /* the statement, if it is an ALTER TABLE that the user may run */
	Oid table;					 /* its table */
	List *states;				 /* a ViewState, from before the statement, of each stream that it may redefine */
	List *migrations;			 /* Migrations, in the order of their streams' OIDs */
} MigratingStatement;

static StatementScope
scope_of_object(ObjectType kind)
{
	switch (kind)
	{
		case OBJECT_AGGREGATE:
		case OBJECT_FUNCTION:
		case OBJECT_OPCLASS:
		case OBJECT_OPERATOR:
		case OBJECT_OPFAMILY:
		case OBJECT_ROUTINE:
		case OBJECT_SCHEMA:
		case OBJECT_DOMAIN:
		case OBJECT_TYPE:
			return SCOPE_OBJECTS;
		case OBJECT_ATTRIBUTE:
		case OBJECT_CAST:
		case OBJECT_TSCONFIGURATION:
		case OBJECT_TSDICTIONARY:
			return SCOPE_ALL;
		case OBJECT_COLUMN:
		case OBJECT_INDEX:
			return SCOPE_RELATIONS;
		default:
			return SCOPE_NONE;
	}
}

/* A view may read whole rows, may rely on a unique constraint, and may be a security barrier. */
static StatementScope
scope_of_alter(const AlterTableStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		AlterTableType type = lfirst_node(AlterTableCmd, cell)->subtype;

		if (type == AT_AddColumn || type == AT_DropColumn || type == AT_AlterColumnType || type == AT_DropConstraint ||
			type == AT_DropNotNull || type == AT_SetRelOptions || type == AT_ResetRelOptions || compat_sets_expression(type))
			return statement->objtype == OBJECT_TYPE ? SCOPE_ALL : SCOPE_RELATIONS;
	}
	return SCOPE_NONE;
}

static StatementScope
scope_of(const Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_ViewStmt:
			return ((const ViewStmt *) statement)->replace ? SCOPE_RELATIONS : SCOPE_NONE;
		case T_RuleStmt:
			return ((const RuleStmt *) statement)->event == CMD_SELECT ? SCOPE_RELATIONS : SCOPE_NONE;
		case T_AlterTableStmt:
			return scope_of_alter((const AlterTableStmt *) statement);
		case T_AlterFunctionStmt:
		case T_AlterOpFamilyStmt:
		case T_CreateFunctionStmt:
		case T_CreateOpClassStmt:
			return SCOPE_OBJECTS;
		case T_AlterEnumStmt:
		case T_AlterTSConfigurationStmt:
		case T_AlterTSDictionaryStmt:
		case T_CreateCastStmt:
			return SCOPE_ALL;
		case T_DefineStmt:
			return scope_of_object(((const DefineStmt *) statement)->kind);
		case T_DropStmt:
			return scope_of_object(((const DropStmt *) statement)->removeType);
		case T_RenameStmt:
			return scope_of_object(((const RenameStmt *) statement)->renameType);
		case T_AlterObjectSchemaStmt:
			return scope_of_object(((const AlterObjectSchemaStmt *) statement)->objectType);
		default:
			return SCOPE_NONE;
	}
}

static Oid
find_index(List *name)
{
	return command_target_find(makeRangeVarFromNameList(name));
}

/* The OIDs of the relations that a statement of SCOPE_RELATIONS names, and of the tables above and under those. */
static List *
relations_of(const Node *statement)
{
	List *named = NIL;
	List *all = NIL;
	ListCell *cell;

	if (IsA(statement, DropStmt))
		foreach(cell, ((const DropStmt *) statement)->objects)
			named = lappend_oid(named, IndexGetRelation(find_index(lfirst(cell)), true));
	else if (IsA(statement, ViewStmt))
		named = list_make1_oid(command_target_find_conflict(((const ViewStmt *) statement)->view));
	else if (IsA(statement, RuleStmt))
		named = list_make1_oid(command_target_find(((const RuleStmt *) statement)->relation));
	else if (IsA(statement, RenameStmt))
		named = list_make1_oid(command_target_find(((const RenameStmt *) statement)->relation));
	else
		named = list_make1_oid(command_target_find(castNode(AlterTableStmt, unconstify(Node *, statement))->relation));
	foreach(cell, named)
		if (OidIsValid(lfirst_oid(cell)))
			all = list_concat(list_concat(all, partitions_ancestors(lfirst_oid(cell))), find_all_inheritors(lfirst_oid(cell), NoLock, NULL));
	return all;
}

static bool
reaches_any(const StreamReach *reach, List *relations)
{
	return list_length(list_difference_oid(reach->relations, relations)) < list_length(reach->relations);
}

/* The stream's Migration, which is added if there is none. */
static Migration *
migration_of(MigratingStatement *statement, Oid stream)
{
	Migration *migration;
	int position = 0;
	ListCell *cell;

	foreach(cell, statement->migrations)
	{
		if (((Migration *) lfirst(cell))->relid == stream)
			return lfirst(cell);
		position += ((Migration *) lfirst(cell))->relid < stream;
	}
	migration = palloc0(sizeof(Migration));
	migration->relid = stream;
	statement->migrations = list_insert_nth(statement->migrations, position, migration);
	return migration;
}

/* Does the command compute the values of a stored or virtual generated column anew? */
static bool
recomputes(const MigratingStatement *statement, const AlterTableCmd *command)
{
	AttrNumber column = command->name != NULL ? get_attnum(statement->table, command->name) : InvalidAttrNumber;

	return column > 0 && get_attgenerated(statement->table, column) != '\0' &&
		   (compat_sets_expression(command->subtype) || command->subtype == AT_AlterColumnType);
}

/* Does the ALTER TABLE recompute one of these columns of a table, which is its own or lies above or under that? */
static bool
recomputes_any(const MigratingStatement *statement, Oid stream, Oid table, List *columns)
{
	ListCell *cell;

	foreach(cell, statement->alter->cmds)
	{
		const AlterTableCmd *command = lfirst(cell);
		AttrNumber column = recomputes(statement, command) ? get_attnum(table, command->name) : InvalidAttrNumber;

		if (!list_member_int(columns, column))
			continue;
		if (get_attgenerated(table, column) == ATTRIBUTE_GENERATED_STORED || get_attgenerated(table, column) == '\0')
			return true;
		if (command->subtype != AT_AlterColumnType)
			refusal_report(stream, psprintf("It keeps no values of virtual column \"%s\" to compare the new ones with.", command->name),
						   "Add a column with the new expression instead. " HINT_GIVE_UP_STREAM);
	}
	return false;
}

static bool
retypes(const MigratingStatement *statement, const Stream *stream)
{
	return statement->alter != NULL && stream != NULL && retype_concerns(stream, statement->alter) &&
		   (stream->source == statement->table || list_member_oid(partitions_ancestors(stream->source), statement->table));
}

/* Add the migration, if any, that ALTER TABLE means for a stream on a table. */
static void
consider_table_stream(MigratingStatement *statement, Oid relid)
{
	const Stream *stream;

	LockRelationOid(relid, AccessShareLock);
	stream = declaration_read(relid);
	UnlockRelationOid(relid, AccessShareLock);
	if (stream != NULL && recomputes_any(statement, relid, stream->source, stream->columns))
		migration_of(statement, relid)->redefines = true;
	if (retypes(statement, stream))
		(void) migration_of(statement, relid);
}

static bool
adds_label(const Node *statement)
{
	return IsA(statement, AlterEnumStmt) && ((const AlterEnumStmt *) statement)->oldVal == NULL;
}

/* Note the state of a stream on a view, and add its migration if ALTER TABLE recomputes what the view reads. */
static void
consider_view_stream(MigratingStatement *statement, Oid relid, List *relations)
{
	ViewState *state = redefinition_look(relid);
	ListCell *cell;

	/* From PostgreSQL 17 on, a transaction can use the label that it adds to a new enum, but not after a trial. */
	if (state->meaning == NULL || (adds_label(statement->call->statement->utilityStmt) && !state->meaning->exact.lists_labels))
		return;
	statement->states = lappend(statement->states, state);
	foreach(cell, statement->alter != NULL && state->is_admitted ? state->roots : NIL)
	{
		const StreamRoot *root = lfirst(cell);

		if (list_member_oid(relations, root->relid) && recomputes_any(statement, relid, root->relid, root->columns))
			migration_of(statement, relid)->redefines = true;
	}
}

static bool
may_concern(const MigratingStatement *statement, const StreamReach *reach)
{
	return statement->scope == SCOPE_RELATIONS ? reaches_any(reach, statement->relations) : statement->scope == SCOPE_ALL || reach->uses_objects;
}

/* Consider each stream that the statement may concern, in place of any that were considered before. */
static void
find_streams(MigratingStatement *statement)
{
	const Node *node = statement->call->statement->utilityStmt;
	List *reaches;
	ListCell *cell;

	*statement = (MigratingStatement){statement->call, statement->process, statement->scope, SharedInvalidMessageCounter};
	reaches = redefinition_reaches();
	if (statement->scope == SCOPE_RELATIONS && (reaches != NIL || IsA(node, DropStmt)))
		statement->relations = relations_of(node);
	foreach(cell, reaches)
		if (may_concern(statement, lfirst(cell)))
			statement->seen = lappend_oid(statement->seen, ((StreamReach *) lfirst(cell))->stream);
	if (statement->relations != NIL && IsA(node, AlterTableStmt))
	{
		statement->table = command_target_find(((const AlterTableStmt *) node)->relation);
		if (!access_is_owner(statement->table, GetUserId()) || get_rel_relkind(statement->table) == RELKIND_MATVIEW)
			return;
		if (get_rel_relkind(statement->table) != RELKIND_VIEW)
			statement->alter = copyObject((const AlterTableStmt *) node);
	}
	foreach(cell, reaches)
	{
		const StreamReach *reach = lfirst(cell);

		if (!list_member_oid(statement->seen, reach->stream))
			continue;
		if (reach->is_on_view)
			consider_view_stream(statement, reach->stream, statement->relations);
		else if (statement->alter != NULL)
			consider_table_stream(statement, reach->stream);
	}
}

static bool
recomputes_some_column(MigratingStatement *statement)
{
	const AlterTableStmt *alter = (const AlterTableStmt *) statement->call->statement->utilityStmt;
	ListCell *cell;

	if (!IsA(alter, AlterTableStmt))
		return false;
	statement->table = command_target_find(alter->relation);
	foreach(cell, alter->cmds)
		if (recomputes(statement, lfirst(cell)))
			return true;
	return false;
}

/* After the statement: a stream that it has changed, and that find_streams() could not see yet; or InvalidOid. */
static Oid
find_overlooked_stream(MigratingStatement *statement)
{
	const Node *node = statement->call->statement->utilityStmt;
	List *reaches;
	ListCell *cell;

	/* Whoever creates or migrates a stream changes the catalogs. */
	AcceptInvalidationMessages();
	if (statement->invalidations == SharedInvalidMessageCounter)
		return InvalidOid;
	CommandCounterIncrement();
	reaches = OidIsValid(installed_extension()) ? redefinition_reaches() : NIL;
	if (reaches != NIL && statement->scope == SCOPE_RELATIONS && statement->relations == NIL)
		statement->relations = relations_of(node);
	foreach(cell, reaches)
	{
		const StreamReach *reach = lfirst(cell);
		const ViewState *state;

		if (!may_concern(statement, reach) || list_member_oid(statement->seen, reach->stream))
			continue;
		state = reach->is_on_view ? redefinition_look(reach->stream) : NULL;
		if (recomputes_some_column(statement) || (state != NULL && state->meaning != NULL && !state->is_admitted))
			return reach->stream;
	}
	return InvalidOid;
}

/* Lock the streams and the table, and begin the migrations. */
static void
begin_migrations(const MigratingStatement *statement, List *migrations)
{
	ListCell *cell;

	deadlock_become_victim();
	if (statement->states != NIL)
		lock_take(InvalidOid, LOCK_TO_ADOPT_VIEW, 0);
	foreach(cell, migrations)
		LockRelationOid(((Migration *) lfirst(cell))->relid, AccessExclusiveLock);
	conversions_before_using_streams();
	if (statement->alter != NULL)
	{
		LockRelationOid(statement->table, AccessExclusiveLock);
		if (command_target_find(statement->alter->relation) != statement->table || !access_is_owner(statement->table, GetUserId()))
			ereport(ERROR,
					(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					 errmsg("table \"%s\" was concurrently replaced", statement->alter->relation->relname),
					 errhint("Retry the transaction.")));
		(void) find_all_inheritors(statement->table, AccessExclusiveLock, NULL);
	}
	foreach(cell, migrations)
	{
		Migration *migration = lfirst(cell);
		const Stream *stream = declaration_read(migration->relid);

		if (retypes(statement, stream))
			migration->retype = retype_begin(stream, statement->table, statement->alter);
		if (stream != NULL && (migration->redefines || migration->retype != NULL))
			migration_begin(migration);
	}
}

/*
 * Has ALTER TABLE converted a column that the view reads?  PostgreSQL allows that if the view reads
 * whole rows.  The values may have changed even if the type has not.
 */
static bool
converted_column_of(const MigratingStatement *statement, const ViewState *state)
{
	ListCell *cell;
	ListCell *other;

	foreach(cell, statement->alter != NULL && state->is_admitted ? statement->alter->cmds : NIL)
		foreach(other, state->roots)
		{
			const AlterTableCmd *command = lfirst(cell);
			const StreamRoot *root = lfirst(other);

			if (command->subtype == AT_AlterColumnType && list_member_oid(statement->relations, root->relid) &&
				list_member_int(root->columns, get_attnum(root->relid, command->name)))
				return true;
		}
	return false;
}

/*
 * Add a migration for each stream that the statement, which has just run, redefined without one.
 * Returns whether there was such a stream.
 */
static bool
add_missed_migrations(MigratingStatement *statement)
{
	bool missed = false;
	ListCell *cell;

	foreach(cell, statement->states)
	{
		const ViewState *before = lfirst(cell);
		const ViewState *after;
		bool is_migrated = false;
		ListCell *other;

		foreach(other, statement->migrations)
			is_migrated |= ((Migration *) lfirst(other))->relid == before->stream;
		after = is_migrated ? NULL : redefinition_look(before->stream);
		if (after == NULL)
			continue;
		if (redefinition_is_between(before, after) || converted_column_of(statement, before))
		{
			*migration_of(statement, before->stream) = (Migration){before->stream, true, after->roots};
			missed = true;
		}
		else if (after->is_admitted && after->meaning->outline != before->meaning->outline && version_is_current())
		{
			/* A column was renamed, which changes no row. */
			deadlock_become_victim();
			view_fingerprint_renew(before->stream);
		}
	}
	return missed;
}

/* Run the statement once, with the migrations that are known so far.  Raises an error if it needs more. */
static void
run_once(void *arg)
{
	MigratingStatement *statement = arg;
	UtilityCall call = *statement->call;
	List *migrations = NIL;
	ListCell *cell;

	foreach(cell, statement->migrations)
		migrations = lappend(migrations, memcpy(palloc(sizeof(Migration)), lfirst(cell), sizeof(Migration)));
	if (migrations != NIL)
		begin_migrations(statement, migrations);
	(void) utility_call_edit(&call);
	statement->process(&call);
	CommandCounterIncrement();
	statement->is_outdated = OidIsValid(find_overlooked_stream(statement));
	if (statement->is_outdated || add_missed_migrations(statement))
		elog(ERROR, "the statement must be run again");
	foreach(cell, migrations)
		migration_finish(lfirst(cell));
}

static void
run_until_migrated(MigratingStatement *statement)
{
	for (int tries = 1;; tries++)
	{
		int known = list_length(statement->migrations);
		ErrorData *error = attempt_subtransaction(run_once, statement);

		if (error == NULL)
			return;
		if (statement->is_outdated && tries < MAX_TRIES)
			find_streams(statement);
		else if (error_is_interruption(error) ||
				 (list_length(statement->migrations) == known && (error->sqlerrcode != ERRCODE_T_R_DEADLOCK_DETECTED || tries >= MAX_TRIES)))
			ReThrowError(error);
	}
}

/* DROP INDEX CONCURRENTLY cannot be tried and rolled back, and a join may rely on the index. */
static void
check_concurrent_drop(const MigratingStatement *statement, const DropStmt *drop)
{
	HeapTuple index = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(find_index(linitial(drop->objects))));
	ListCell *cell;

	if (!HeapTupleIsValid(index) || !((Form_pg_index) GETSTRUCT(index))->indisunique || !((Form_pg_index) GETSTRUCT(index))->indisvalid)
		return;
	foreach(cell, statement->states)
		if (((ViewState *) lfirst(cell))->joins)
			refusal_report(((ViewState *) lfirst(cell))->stream, "A join in its view may rely on this unique index.",
						   "Drop the index without CONCURRENTLY, which finds out whether it does.");
}

static void
take_up_readers(const RangeVar *name, bool is_dropped)
{
	Oid relid = OidIsValid(installed_extension()) ? command_target_find(name) : InvalidOid;

	/* A dropped table that is under no other takes its streams with it. */
	if (OidIsValid(relid) && access_is_owner(relid, GetUserId()) && (!is_dropped || partitions_ancestors(relid) != NIL))
		continuity_take_up_readers(relid);
}

/* Just after a move, a stream needs its tables as they are to show that it has missed nothing. */
static void
take_up_streams(const Node *statement)
{
	ListCell *cell;

	if (IsA(statement, DropStmt) && ((const DropStmt *) statement)->removeType == OBJECT_TABLE)
		foreach(cell, ((const DropStmt *) statement)->objects)
			take_up_readers(makeRangeVarFromNameList(lfirst(cell)), true);
	else if (IsA(statement, AlterTableStmt))
		foreach(cell, ((const AlterTableStmt *) statement)->cmds)
		{
			AlterTableType type = lfirst_node(AlterTableCmd, cell)->subtype;

			if (type == AT_AlterColumnType || type == AT_DropColumn || type == AT_DetachPartition ||
				type == AT_DetachPartitionFinalize || type == AT_DropInherit)
				take_up_readers(((const AlterTableStmt *) statement)->relation, false);
		}
}

/* Is another transaction giving a stream a view, or another definition? */
static bool
views_are_changing(void)
{
	if (!lock_take(InvalidOid, LOCK_TO_CHANGE_VIEWS, LOCK_NO_WAIT))
		return true;
	lock_release(InvalidOid, LOCK_TO_CHANGE_VIEWS, 0);
	return false;
}

/* Run a statement that concerns no known stream.  It needs no subtransaction, and so cannot be run again. */
static void
run_directly(MigratingStatement *statement)
{
	UtilityCall call = *statement->call;
	Oid stream;

	(void) utility_call_edit(&call);
	statement->process(&call);
	stream = find_overlooked_stream(statement);
	if (OidIsValid(stream))
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("stream \"%s\" was concurrently created or migrated", get_rel_name(stream)),
				 errhint("Retry the transaction.")));
}

void
migrations_run_statement(UtilityCall *call, void (*process)(UtilityCall *call))
{
	const Node *node = call->statement->utilityStmt;
	MigratingStatement statement = {call, process, scope_of(node)};
	bool may_miss_stream;

	if (!XactReadOnly)
		take_up_streams(node);
	if (statement.scope == SCOPE_NONE || call->context == PROCESS_UTILITY_SUBCOMMAND || XactReadOnly || !OidIsValid(installed_extension()))
	{
		process(call);
		return;
	}

	/* No lock on a relation or a function keeps a view from beginning to use what such a statement changes. */
	if (statement.scope == SCOPE_ALL && !adds_label(node))
		lock_take(InvalidOid, LOCK_TO_CHANGE_VIEWS, 0);
	may_miss_stream = !adds_label(node) && views_are_changing();
	find_streams(&statement);
	if (IsA(node, DropStmt) && ((const DropStmt *) node)->concurrent)
	{
		check_concurrent_drop(&statement, (const DropStmt *) node);
		process(call);
	}
	else if (statement.states != NIL || statement.migrations != NIL || may_miss_stream)
		run_until_migrated(&statement);
	else
		run_directly(&statement);
}
