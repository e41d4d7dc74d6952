/*
 * obstacle.c
 *	  Tell whether logical decoding shows every change of a relation's rows.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/tableam.h"
#include "catalog/pg_class.h"
#include "utils/rel.h"

#include "capture/obstacle.h"
#include "compat.h"

static bool
reads_system_column(Node *expression)
{
	Bitmapset *columns = NULL;

	pull_varattnos(expression, 1, &columns);
	return bms_is_member(TableOidAttributeNumber - FirstLowInvalidHeapAttributeNumber, columns);
}

const char *
tracking_obstacle(Relation relation)
{
	TupleDesc desc = RelationGetDescr(relation);
	char kind = relation->rd_rel->relkind;

	if (kind == RELKIND_FOREIGN_TABLE)
		return "is a foreign table";
	if (kind == RELKIND_MATVIEW)
		return "is a plain materialized view";
	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE)
		return "is not a table";
	if (RelationGetRelid(relation) < FirstNormalObjectId)
		return "is a system catalog";
	if (kind == RELKIND_RELATION && !RelationIsPermanent(relation))
		return RelationUsesLocalBuffers(relation) ? "is temporary" : "is unlogged";
	if (kind == RELKIND_RELATION && relation->rd_tableam != GetHeapamTableAmRoutine())
		return "does not use the heap access method";
	for (int i = 0; i < desc->natts; i++)
		if (reads_system_column(compat_virtual_expression(relation, (AttrNumber) (i + 1))))
			return "has a virtual generated column that reads tableoid";
	return NULL;
}
