/*
 * definition.h
 *	  What users have declared about a relation.
 */
#ifndef DT_CATALOG_DEFINITION_H
#define DT_CATALOG_DEFINITION_H

#include "nodes/pg_list.h"

#include "catalog/lag.h"
#include "catalog/tracking_privilege.h"

#define DEFAULT_WAREHOUSE "default"

typedef enum RefreshMode
{
	REFRESH_AUTO,
	REFRESH_INCREMENTAL,
	REFRESH_FULL
} RefreshMode;

typedef enum Suspension
{
	NOT_SUSPENDED,
	SUSPENDED_BY_USER,
	SUSPENDED_BY_ERRORS,
	SUSPENDED_BY_NEW_OWNER
} Suspension;

/* A condition that each row of a dynamic table should meet. */
typedef struct Expectation
{
	const char *name;
	const char *condition;
	bool fails; /* a violation fails the refresh; otherwise it is counted */
} Expectation;

typedef struct Definition
{
	Oid relid;
	List *trackers;			   /* OIDs of the roles that may build on it */
	bool has_outdated_tracker; /* the label names a role that was dropped or renamed, or lacks its OID */

	List *stream_options; /* DefElem; a stream also has the suspension and settings below */

	/* The rest is for dynamic tables only. */
	bool is_dynamic;
	TargetLag lag;
	RefreshMode mode;
	const char *warehouse;
	const char *initialization_warehouse; /* or NULL */
	Suspension suspension;
	List *expectations;
	List *settings; /* DefElem, for owner_enter() */

	/* String: the qualified names of the sources whose row policies the owner has reckoned with. */
	List *accepted_policies;
} Definition;

extern void definition_register_provider(void);

/* Of any relation; it has the defaults if nothing was declared. */
extern Definition *definition_read(Oid relid);
extern void definition_write(const Definition *definition);

extern bool definition_equal(const Definition *a, const Definition *b);

/* Leave no label behind, as the extension is dropped. */
extern void definition_erase_all(void);

extern bool is_dynamic_table(Oid relid);

/* Every relation that has a definition, dynamic or not, in OID order. */
extern List *definition_relids(void);

/* Set an option by its name, or with a NULL value reset it. */
extern void definition_set_option(Definition *definition, const char *name, const char *value);

/* Once this transaction commits, the scheduler looks at the table afresh. */
extern void definition_announce(Oid relid);

extern const char *refresh_mode_name(RefreshMode mode);
extern const char *suspension_name(Suspension suspension);

#endif
