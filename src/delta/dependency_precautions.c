/*
 * dependency_precautions.c
 *	  Digest the definitions of the types and collations that a walk has reached.
 *
 * This is the second phase of the walk in dependencies.c.  All that it adds goes to
 * Dependencies.precautions.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "delta/dependency_walk.h"

static void
add_domain_constraints(DependencyWalk *walk, Oid domain)
{
	Relation catalog = table_open(ConstraintRelationId, AccessShareLock);
	ScanKeyData condition;
	SysScanDesc scan;
	HeapTuple row;

	depends_add_number(walk, domain, DatumGetBool(GetSysCacheOid1(TYPEOID, Anum_pg_type_typnotnull, ObjectIdGetDatum(domain))));
	ScanKeyInit(&condition, Anum_pg_constraint_contypid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(domain));
	scan = systable_beginscan(catalog, ConstraintTypidIndexId, true, NULL, 1, &condition);
	while ((row = systable_getnext(scan)) != NULL)
		depends_visit_tree_column(walk, domain, CONSTROID, row, Anum_pg_constraint_conbin);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

/* Add the name, type, typmod and collation of each attribute of a composite type. */
static void
add_attributes(DependencyWalk *walk, Oid type)
{
	Oid relid = get_typ_typrelid(type);
	HeapTuple row;

	walk->found.relations = lappend_oid(walk->found.relations, relid);
	for (AttrNumber attno = 1; (row = SearchSysCache2(ATTNUM, ObjectIdGetDatum(relid), Int16GetDatum(attno))) != NULL; attno++)
	{
		Form_pg_attribute attribute = (Form_pg_attribute) GETSTRUCT(row);

		depends_add_string(walk, type,
						   psprintf("%d %s %u %d %u", attno, NameStr(attribute->attname),
									attribute->atttypid, attribute->atttypmod, attribute->attcollation));
		ReleaseSysCache(row);
	}
}

static void
add_labels(DependencyWalk *walk, Oid type)
{
	CatCList *rows = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));

	for (int i = 0; i < rows->n_members; i++)
	{
		Form_pg_enum label = (Form_pg_enum) GETSTRUCT(&rows->members[i]->tuple);

		depends_add_string(walk, label->oid, NameStr(label->enumlabel));
	}
	ReleaseSysCacheList(rows);
}

/* The list can grow during the loop, since a domain's constraints may build values of further types. */
void
depends_add_built_types(DependencyWalk *walk, List *known_enums)
{
	Assert(walk->digest == &walk->found.precautions);
	for (int i = 0; i < list_length(walk->built_types); i++)
	{
		Oid type = list_nth_oid(walk->built_types, i);
		char kind = get_typtype(type);

		if (kind == TYPTYPE_DOMAIN)
		{
			add_domain_constraints(walk, type);
			depends_visit_candidates(walk);
		}
		else if (kind == TYPTYPE_COMPOSITE)
			add_attributes(walk, type);
		else if (kind == TYPTYPE_ENUM && !list_member_oid(known_enums, type))
			add_labels(walk, type);
	}
}

void
depends_add_collation_versions(DependencyWalk *walk)
{
	ListCell *cell;

	Assert(walk->digest == &walk->found.precautions);
	foreach(cell, walk->collations)
	{
		HeapTuple row = SearchSysCacheCopy1(COLLOID, ObjectIdGetDatum(lfirst_oid(cell)));

		if (HeapTupleIsValid(row))
			(void) depends_add_text_column(walk, lfirst_oid(cell), COLLOID, row, Anum_pg_collation_collversion);
	}
}
