/*
 * warehouses.h
 *	  What users have declared about warehouses.
 *
 * A warehouse is a foreign server (foreign_server.h) with two options: max_workers, and a JSON
 * object of settings for its workers.  The default warehouse always exists, but has a server
 * only once it has been altered.  The workers themselves are managed in scheduler/pool.
 */
#ifndef DT_CATALOG_WAREHOUSES_H
#define DT_CATALOG_WAREHOUSES_H

#include "catalog/foreign_server.h"

extern const ServerKind warehouse_kind;

/*
 * Parse the value of an option that names a warehouse, and return the name.  Raises an error
 * unless the warehouse exists and the role may use it.
 */
extern const char *warehouse_resolve(const char *text, Oid role);

/*
 * Raise an error unless the current user may give a warehouse this name.  Only the database's
 * owner may take the name of the default warehouse, since other roles' work runs there without
 * their having chosen it.
 */
extern void warehouse_check_new_name(const char *name);

/* The warehouse's option max_workers, or 0 if the setting dynamic_tables.max_workers applies. */
extern int warehouse_declared_size(const ForeignServer *server);

/* The warehouse's settings, as DefElems; NIL if it has no server. */
extern List *warehouse_settings(const char *name);

/*
 * Apply a warehouse's settings for the rest of the session, with the rights of a role, which
 * must have USAGE on the warehouse.  Returns the same as warehouse_settings().
 */
extern List *warehouse_apply_settings(const char *name, Oid role);

#endif
