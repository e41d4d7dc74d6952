/*
 * warehouses.h
 *	  What users have declared about warehouses.
 */
#ifndef DT_CATALOG_WAREHOUSES_H
#define DT_CATALOG_WAREHOUSES_H

#include "catalog/foreign_server.h"

/* The default warehouse has a server only once it has been altered. */
extern const ServerKind warehouse_kind;

/* The name in a user's option, of a warehouse that the role may use. */
extern const char *warehouse_resolve(const char *text, Oid role);

/* Raises an error unless the current user may give a warehouse that name. */
extern void warehouse_check_new_name(const char *name);

/* 0 if it follows dynamic_tables.max_workers. */
extern int warehouse_declared_size(const ForeignServer *server);

/* As DefElems: none if the warehouse is gone. */
extern List *warehouse_settings(const char *name);

/*
 * Set a warehouse's settings for the session, with the rights of a role, which
 * needs USAGE on it.  Returns their DefElems: none if the warehouse is gone.
 */
extern List *warehouse_apply_settings(const char *name, Oid role);

#endif
