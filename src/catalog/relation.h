/*
 * relation.h
 *	  Look up facts about any relation in pg_class.
 *
 * These functions need no lock on the relation, and accept the OID of a relation that has been
 * dropped.
 */
#ifndef DT_CATALOG_RELATION_H
#define DT_CATALOG_RELATION_H

#include "catalog/pg_class.h"
#include "utils/snapshot.h"

/* The relation's owner, or InvalidOid if the relation does not exist. */
extern Oid relation_owner(Oid relid);

/* The relation's name, qualified and quoted for use in SQL; or its OID as text if it does not exist. */
extern char *relation_qualified_name(Oid relid);

/* Has the current transaction created the relation, or changed its pg_class row? */
extern bool relation_is_uncommitted(Oid relid);

/*
 * Copy the fixed part of the relation's pg_class row, as the snapshot sees it, into *row.  Returns
 * false if the snapshot sees no such relation.  A NULL snapshot means the catalog snapshot.
 */
extern bool relation_row_under(Oid relid, Snapshot snapshot, FormData_pg_class *row);

/* The relation's relfilenode as the snapshot sees it; InvalidOid if the snapshot sees no such relation. */
extern Oid relation_filenode_under(Oid relid, Snapshot snapshot);

#endif
