/*
 * copied_database.h
 *	  Discard what a copied or upgraded database inherited from its original.
 */
#ifndef DT_SCHEDULER_MAINTENANCE_COPIED_DATABASE_H
#define DT_SCHEDULER_MAINTENANCE_COPIED_DATABASE_H

/* Call outside a transaction, before capture or any job starts. */
extern void copied_database_reset(void);

#endif
