/*
 * replace.c
 *	  Give a dynamic table another query, in place.
 *
 * The relation stays the same, and with it its grants, indexes and dependents.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/heap.h"
#include "catalog/indexing.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "catalog/toasting.h"
#include "commands/tablecmds.h"
#include "commands/view.h"
#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "catalog/graph.h"
#include "ddl/replace.h"
#include "refresh/result.h"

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
record_column_dependencies(Oid relid, Form_pg_attribute column)
{
	ObjectAddress dependent;
	ObjectAddress referenced;

	ObjectAddressSubSet(dependent, RelationRelationId, relid, column->attnum);
	ObjectAddressSet(referenced, TypeRelationId, column->atttypid);
	recordDependencyOn(&dependent, &referenced, DEPENDENCY_NORMAL);
	if (OidIsValid(column->attcollation))
	{
		ObjectAddressSet(referenced, CollationRelationId, column->attcollation);
		recordDependencyOn(&dependent, &referenced, DEPENDENCY_NORMAL);
	}
}

static void
set_column_count(Oid relid, int count)
{
	Relation pg_class = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	((Form_pg_class) GETSTRUCT(tuple))->relnatts = (int16) count;
	CatalogTupleUpdate(pg_class, &tuple->t_self, tuple);
	table_close(pg_class, RowExclusiveLock);
}

/* ALTER refuses this for a materialized view.  The stored rows read NULL there. */
static void
add_columns(Relation table, TupleDesc all)
{
	Oid relid = RelationGetRelid(table);
	int existing = RelationGetNumberOfAttributes(table);
	TupleDesc added = CreateTemplateTupleDesc(all->natts - existing);
	Relation pg_attribute = table_open(AttributeRelationId, RowExclusiveLock);

	CheckAttributeNamesTypes(all, RELKIND_MATVIEW, 0);
	for (int i = 0; i < added->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(added, i);

		TupleDescCopyEntry(added, (AttrNumber) (i + 1), all, (AttrNumber) (existing + i + 1));
		column->attnum = (int16) (existing + i + 1);
		CheckAttributeType(NameStr(column->attname), column->atttypid, column->attcollation,
						   list_make1_oid(table->rd_rel->reltype), 0);
		record_column_dependencies(relid, column);
	}
	InsertPgAttributeTuples(pg_attribute, added, relid, NULL, NULL);
	table_close(pg_attribute, RowExclusiveLock);
	set_column_count(relid, all->natts);
	CommandCounterIncrement();
	AlterTableCreateToastTable(relid, (Datum) 0, AccessExclusiveLock);
}

void
replace_query(Oid relid, Query *query)
{
	Relation table = table_open(relid, AccessExclusiveLock);
	TupleDesc columns = ExecCleanTypeFromTL(query->targetList);

	CheckTableNotInUse(table, "create_dynamic_table");
	result_drop_index(relid);
	if (columns->natts > RelationGetNumberOfAttributes(table))
		add_columns(table, columns);
	table_close(table, NoLock);

	StoreViewQuery(relid, copyObject(query), true);
	CommandCounterIncrement();
}
