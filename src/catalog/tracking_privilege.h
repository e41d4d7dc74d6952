/*
 * tracking_privilege.h
 *	  The privilege to track a table.
 *
 * Tracking a table changes its replica identity and makes its writers log more WAL, so SELECT
 * is not enough to build on a table.  A role must own the table, or be a "tracker" of it: a
 * role that the owner has named with dynamic_tables.allow_tracking().
 *
 * The trackers are stored in the table's label, each with its name and its OID.  The OID
 * decides within one cluster, and the name after a restore.  A tracker is "outdated" if the
 * two no longer agree.
 */
#ifndef DT_CATALOG_TRACKING_PRIVILEGE_H
#define DT_CATALOG_TRACKING_PRIVILEGE_H

/* Does the role own the table, or has the owner allowed the role to track it?  Role membership counts. */
extern bool access_may_track(Oid relid, Oid role);

/* Raise an error unless access_may_track(). */
extern void access_require_tracking(Oid relid, Oid role);

/*
 * Rewrite the relation's label with the OIDs that its trackers' names have in this cluster,
 * and warn of each name that no role has.  Call this after SECURITY LABEL, since a restored
 * label holds the OIDs of another cluster.
 */
extern void definition_find_trackers_by_name(Oid relid);

/*
 * Rewrite each label that has an outdated tracker, so that a dump names the right roles.
 * Takes the locks of definition_remove_tracker() on those relations.
 */
extern void definition_update_trackers(void);

/*
 * Rewrite the relation's label without the role, or with InvalidOid only bring its trackers'
 * names up to date.  Waits for LOCK_TO_REDEFINE and AccessShareLock on the relation, and keeps
 * both.
 */
extern void definition_remove_tracker(Oid relid, Oid role);

#endif
