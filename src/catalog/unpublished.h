/*
 * unpublished.h
 *	  Keep the rows of the extension's relations from other replication slots.
 */
#ifndef DT_CATALOG_UNPUBLISHED_H
#define DT_CATALOG_UNPUBLISHED_H

/* Also needed during pg_upgrade, which creates the extension's relations anew. */
extern void unpublished_install_hooks(void);

/*
 * Hide or show the changes of a relation and its TOAST table, from the next
 * row on.  This writes nothing if they are marked that way already.
 */
extern void unpublished_mark(Oid relid, bool is_unpublished);

extern bool unpublished_is_marked(Oid relid);

#endif
