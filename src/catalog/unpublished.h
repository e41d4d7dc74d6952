/*
 * unpublished.h
 *	  Keep the rows of the extension's relations from other replication slots.
 */
#ifndef DT_CATALOG_UNPUBLISHED_H
#define DT_CATALOG_UNPUBLISHED_H

#include "nodes/primnodes.h"

/* The relation that a utility statement may create, or give a new TOAST table. */
typedef struct UnpublishedTarget
{
	RangeVar *name; /* NULL if the statement can do neither */
	bool is_new;	/* the statement creates the relation */
} UnpublishedTarget;

/*
 * Call these around every utility statement, and pass the result of the first to the second.
 * That includes the statements of pg_upgrade, which creates the extension's relations anew.
 */
extern UnpublishedTarget unpublished_before_statement(const Node *statement);
extern void unpublished_after_statement(UnpublishedTarget target);

/* Raise an error if truncating this relation would send subscribers a table that they may lack. */
extern void unpublished_check_truncate(Oid relid);

/*
 * Hide the changes of a relation and its TOAST table from other replication slots, or show them
 * again, from the next row on.  This writes nothing if the two are marked that way already.
 */
extern void unpublished_mark(Oid relid, bool is_unpublished);

extern bool unpublished_is_marked(Oid relid);

#endif
