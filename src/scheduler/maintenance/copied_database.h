/*
 * copied_database.h
 *	  Discard what a copied or upgraded database inherited from its original.
 */
#ifndef DT_SCHEDULER_MAINTENANCE_COPIED_DATABASE_H
#define DT_SCHEDULER_MAINTENANCE_COPIED_DATABASE_H

/*
 * Reset the database if it is a copy, and otherwise do nothing.  For a scheduler that starts,
 * outside a transaction, before capture or any job runs.  Does not return until it has succeeded.
 */
extern void copied_database_reset(void);

#endif
