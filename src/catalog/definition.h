/*
 * definition.h
 *	  What users have declared about a relation.
 *
 * A relation's "definition" is the options of a dynamic table or a stream, and the roles that
 * may track the relation.  It is stored in the relation's security label, because every mode
 * of pg_dump carries labels.  definition_label.c has the format.
 *
 * The query is no part of it.  A dynamic table is a materialized view, and its query is that
 * view's rule.
 */
#ifndef DT_CATALOG_DEFINITION_H
#define DT_CATALOG_DEFINITION_H

#include "nodes/pg_list.h"

#include "catalog/lag.h"

#define DEFAULT_WAREHOUSE "default"

/* The option refresh_mode. */
typedef enum RefreshMode
{
	REFRESH_AUTO,
	REFRESH_INCREMENTAL,
	REFRESH_FULL
} RefreshMode;

/* Whether a dynamic table or a stream is suspended, and why. */
typedef enum Suspension
{
	NOT_SUSPENDED,
	SUSPENDED_BY_USER,
	SUSPENDED_BY_ERRORS,   /* see dynamic_tables.suspend_after_failures */
	SUSPENDED_BY_NEW_OWNER /* see access_require_consent() */
} Suspension;

/* A condition that each row of a dynamic table should meet. */
typedef struct Expectation
{
	const char *name;
	const char *condition; /* the text of an SQL expression */
	bool fails;			   /* a violation fails the refresh; otherwise it is counted */
} Expectation;

typedef struct Definition
{
	Oid relid;

	/* For any source.  See tracking_privilege.h. */
	List *trackers;			   /* the OIDs of the roles that the owner has allowed to track it */
	bool has_outdated_tracker; /* the label names a role that was dropped or renamed, or lacks its OID */

	/* DefElems, if the relation is a stream; else NIL.  A stream uses "suspension" and "settings" too. */
	List *stream_options;

	/* The remaining fields are for dynamic tables. */
	bool is_dynamic; /* the relation has a target lag */
	TargetLag lag;
	RefreshMode mode;
	const char *warehouse;
	const char *initialization_warehouse; /* or NULL */
	Suspension suspension;
	List *expectations; /* of Expectation */
	List *settings;		/* DefElems: the settings under which the query runs; see owner_enter() */

	/*
	 * String nodes: the qualified names of the sources whose row-level security applied to the
	 * owner when the query was defined, or when the owner last accepted that.  Monitoring
	 * warns of any other such source.
	 */
	List *accepted_policies;
} Definition;

/* Register the provider that checks SECURITY LABEL statements.  Called once, as the library is loaded. */
extern void definition_register_provider(void);

/*
 * Read any relation's definition from the catalog, into a new struct that the caller may
 * change.  A relation that has no label, or does not exist, gets the defaults.  Takes no lock
 * on the relation.
 */
extern Definition *definition_read(Oid relid);

/*
 * Replace the relation's label, and call definition_announce().  The caller holds a lock that
 * keeps others from changing the definition since it was read: usually the relation's consumer
 * lock (locks.h).
 */
extern void definition_write(const Definition *definition);

/* Would the two definitions be stored as the same label? */
extern bool definition_equal(const Definition *a, const Definition *b);

/* Remove every relation's label, because the extension is being dropped. */
extern void definition_erase_all(void);

extern bool is_dynamic_table(Oid relid);

/* The OIDs of all relations that have a label, whether or not they are dynamic tables, in order. */
extern List *definition_relids(void);

/*
 * Set an option of a dynamic table by its name, or reset it if the value is NULL.  Setting
 * target_lag makes the definition dynamic, and resetting it undoes that.  Raises an error for
 * an unknown option or an invalid value, but does not check that a warehouse exists.
 */
extern void definition_set_option(Definition *definition, const char *name, const char *value);

/*
 * Have the scheduler, and whoever has cached something about the relation, look at the
 * relation again once this transaction commits.  The relation may have been dropped.
 * Increments the command counter.
 */
extern void definition_announce(Oid relid);

/* The words by which labels and views show these values. */
extern const char *refresh_mode_name(RefreshMode mode);
extern const char *suspension_name(Suspension suspension);

#endif
