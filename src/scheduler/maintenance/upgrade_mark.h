/*
 * upgrade_mark.h
 *	  Tell a database that pg_upgrade made from any other copy.
 */
#ifndef DT_SCHEDULER_MAINTENANCE_UPGRADE_MARK_H
#define DT_SCHEDULER_MAINTENANCE_UPGRADE_MARK_H

extern void upgrade_mark_register_provider(void);

/* Only in a server that pg_upgrade has started. */
extern void upgrade_mark_install_hooks(void);

/* Remove any mark.  Returns whether pg_upgrade put it on this very database. */
extern bool upgrade_mark_take(void);

#endif
