/*
 * replace.c
 *	  Give a dynamic table another query, in place.
 *
 * The relation stays the same, and so keeps its grants, its indexes and the objects that depend on
 * it.  PostgreSQL has no statement that does this for a materialized view.  So the view's rule is
 * stored directly, and to add columns the view's relkind is changed to that of a table for a
 * moment.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_type.h"
#include "commands/event_trigger.h"
#include "commands/tablecmds.h"
#include "commands/view.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "compat.h"
#include "commands/replace.h"
#include "refresh/target/result.h"

bool
replace_is_same_query(Oid relid, Query *query)
{
	/* A stored query has extra entries on some versions, so analyze it afresh. */
	char *source = TextDatumGetCString(DirectFunctionCall1(pg_get_viewdef, ObjectIdGetDatum(relid)));
	RawStmt *parsed = linitial_node(RawStmt, raw_parser(source, RAW_PARSE_DEFAULT));
	Query *stored = parse_analyze_fixedparams(parsed, source, NULL, 0, NULL);

	return strcmp(pg_get_querydef(stored, false), pg_get_querydef(copyObject(query), false)) == 0;
}

static bool
is_same_column(Form_pg_attribute a, Form_pg_attribute b)
{
	return strcmp(NameStr(a->attname), NameStr(b->attname)) == 0 && a->atttypid == b->atttypid &&
		   a->atttypmod == b->atttypmod && a->attcollation == b->attcollation;
}

bool
replace_keeps_columns(Oid relid, Query *query)
{
	Relation table = table_open(relid, AccessShareLock);
	TupleDesc old = RelationGetDescr(table);
	TupleDesc new = ExecCleanTypeFromTL(query->targetList);
	bool keeps = new->natts >= old->natts;

	for (int i = 0; keeps && i < old->natts; i++)
		keeps = is_same_column(TupleDescAttr(old, i), TupleDescAttr(new, i));
	table_close(table, NoLock);
	return keeps;
}

static void
set_kind(Oid relid, char kind)
{
	Relation pg_class = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	((Form_pg_class) GETSTRUCT(tuple))->relkind = kind;
	CatalogTupleUpdate(pg_class, &tuple->t_self, tuple);
	table_close(pg_class, RowExclusiveLock);
	CommandCounterIncrement();
}

/* Of a column that has the domain's base type. */
static void
set_domain(Oid relid, AttrNumber attno, Oid domain)
{
	Relation pg_attribute = table_open(AttributeRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopyAttNum(relid, attno);
	ObjectAddress column = {RelationRelationId, relid, attno};
	ObjectAddress type = {TypeRelationId, domain, 0};

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for column %d of relation %u", attno, relid);
	if (object_aclcheck(TypeRelationId, domain, GetUserId(), ACL_USAGE) != ACLCHECK_OK)
		aclcheck_error_type(ACLCHECK_NO_PRIV, domain);
	((Form_pg_attribute) GETSTRUCT(tuple))->atttypid = domain;
	((Form_pg_attribute) GETSTRUCT(tuple))->atttypmod = -1;
	CatalogTupleUpdate(pg_attribute, &tuple->t_self, tuple);
	table_close(pg_attribute, RowExclusiveLock);
	recordDependencyOn(&column, &type, DEPENDENCY_NORMAL);
	CommandCounterIncrement();
}

/*
 * ALTER adds no column to a materialized view, so it is shown a table.  No
 * other transaction can see that.  The stored rows read NULL in the new columns
 * until the refresh that follows.  ALTER would check that against a domain, or
 * put in its default, so it is given the base type.
 */
static void
add_columns(Oid relid, TupleDesc all, int existing)
{
	List *commands = NIL;

	for (int i = existing; i < all->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(all, i);
		AlterTableCmd *command = makeNode(AlterTableCmd);
		int32 modifier = column->atttypmod;
		Oid type = getBaseTypeAndTypmod(column->atttypid, &modifier);

		command->subtype = AT_AddColumn;
		command->def = (Node *) makeColumnDef(NameStr(column->attname), type, modifier, column->attcollation);
		commands = lappend(commands, command);
	}

	set_kind(relid, RELKIND_RELATION);
	EventTriggerInhibitCommandCollection();
	PG_TRY();
	{
		AlterTableInternal(relid, commands, false);
	}
	PG_FINALLY();
	{
		EventTriggerUndoInhibitCommandCollection();
	}
	PG_END_TRY();
	CommandCounterIncrement();
	set_kind(relid, RELKIND_MATVIEW);
	for (int i = existing; i < all->natts; i++)
		if (get_typtype(TupleDescAttr(all, i)->atttypid) == TYPTYPE_DOMAIN)
			set_domain(relid, (AttrNumber) (i + 1), TupleDescAttr(all, i)->atttypid);
}

void
replace_query(Oid relid, Query *query)
{
	Relation table = table_open(relid, AccessExclusiveLock);
	TupleDesc columns = ExecCleanTypeFromTL(query->targetList);
	int existing = RelationGetNumberOfAttributes(table);

	CheckTableNotInUse(table, "create_dynamic_table");
	table_close(table, NoLock);
	result_drop_index(relid);
	if (columns->natts > existing)
		add_columns(relid, columns, existing);

	StoreViewQuery(relid, copyObject(query), true);
	CommandCounterIncrement();
}
