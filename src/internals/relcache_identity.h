/*
 * relcache_identity.h
 *	  Give a table an identity index in this process's relation cache alone.
 */
#ifndef DT_INTERNALS_RELCACHE_IDENTITY_H
#define DT_INTERNALS_RELCACHE_IDENTITY_H

#include "catalog/pg_index.h"
#include "utils/relcache.h"

/* Make "key" the identity index of an open table that has none.  The table's list of indexes must be loaded. */
extern void relcache_identity_set_index(Relation table, Form_pg_index key);

/* Call during a lookup of a relation by name, to have that lookup repeated once the relation is locked. */
extern void relcache_identity_repeat_lookup(void);

#endif
