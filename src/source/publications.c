/*
 * publications.c
 *	  Keep tracking from making a publication refuse the writes of a source.
 *
 * PostgreSQL refuses to update or delete rows of a published table unless the publication
 * and the table's replica identity fit together.  It checks that only when the table is
 * written.  We change replica identities, so we check beforehand, and fail the DDL instead
 * of the application's writes.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_publication.h"
#include "utils/rel.h"

#include "capture/tracking.h"
#include "catalog/private_table.h"
#include "compat.h"
#include "source/publications.h"

/* The last transaction of this session that made or altered a publication. */
static FullTransactionId publication_changer;

void
publications_check_table(Oid relid)
{
	Relation table = try_table_open(relid, AccessShareLock);
	PublicationDesc publications;

	if (table == NULL)
		return;
	RelationBuildPublicationDesc(table, &publications);
	if (!compat_publication_covers_identity(&publications))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("table \"%s\" cannot be both tracked and published with only some of its columns",
						RelationGetRelationName(table)),
				 errdetail("Tracking needs REPLICA IDENTITY FULL, under which a publication with a column list "
						   "or without the generated columns makes every UPDATE and DELETE fail."),
				 errhint("Publish the whole table, or only its inserts.  "
						 "Stored generated columns take publish_generated_columns, and virtual ones cannot be published.")));
	table_close(table, AccessShareLock);
}

void
publications_check_all(void)
{
	ListCell *cell;

	publication_changer = GetTopFullTransactionIdIfAny();
	foreach(cell, private_table_keys(PRIVATE_SOURCES))
		publications_check_table(lfirst_oid(cell));
}

bool
publications_are_uncommitted(void)
{
	return FullTransactionIdIsValid(publication_changer) &&
		   FullTransactionIdEquals(publication_changer, GetTopFullTransactionIdIfAny());
}

void
publications_check_tree(Oid relid)
{
	ListCell *cell;

	foreach(cell, OidIsValid(relid) ? find_all_inheritors(relid, NoLock, NULL) : NIL)
		if (tracking_is_on(lfirst_oid(cell)))
			publications_check_table(lfirst_oid(cell));
}

/* Would PostgreSQL refuse its updates or deletes, for the sake of a publication? */
bool
publications_need_full_identity(Oid relid)
{
	Relation table = table_open(relid, AccessShareLock);
	bool has_key = OidIsValid(RelationGetReplicaIndex(table));
	PublicationDesc publications;

	RelationBuildPublicationDesc(table, &publications);
	table_close(table, AccessShareLock);
	return (publications.pubactions.pubupdate && !(has_key && publications.rf_valid_for_update)) ||
		   (publications.pubactions.pubdelete && !(has_key && publications.rf_valid_for_delete));
}
