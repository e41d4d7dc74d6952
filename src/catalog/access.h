/*
 * access.h
 *	  Check who may do what with a relation.
 */
#ifndef DT_CATALOG_ACCESS_H
#define DT_CATALOG_ACCESS_H

#include "nodes/primnodes.h"

/*
 * Raise an error inside a security-restricted operation.  A refresh is such an operation, so
 * this keeps the functions in a dynamic table's query from running the command.
 */
extern void access_require_unrestricted(const char *command);

/*
 * Look up a dynamic table that the current user owns, and raise an error for any other
 * relation.  Takes no lock.  Returns InvalidOid if there is no such relation and missing_ok is
 * set.
 */
extern Oid access_find_table(const RangeVar *name, bool missing_ok);

/* Raise an error if the relation has been dropped, or is not a dynamic table. */
extern void access_require_dynamic(Oid relid);

/* Does the role have the privileges of the relation's owner?  False if the relation does not exist. */
extern bool access_is_owner(Oid relid, Oid role);

/* Raise PostgreSQL's usual error unless the current user owns the relation. */
extern void access_require_owner(Oid relid);

/*
 * May the current user see the relation in the monitoring views?  That takes ownership, SELECT
 * on the relation, or the privileges of pg_read_all_stats.
 */
extern bool access_may_monitor(Oid relid);

/* Could the role SELECT every row and column of the relation, with no row-level security in the way? */
extern bool access_reads_all(Oid relid, Oid role);

/*
 * Raise an error if a dynamic table or stream was suspended by a change of owner, and the new
 * owner has yet to resume it.  Until then, its query must not run with the new owner's
 * privileges.
 */
extern void access_require_consent(Oid relid);

#endif
