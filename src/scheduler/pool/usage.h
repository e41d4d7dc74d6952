/*
 * usage.h
 *	  Counters of what each warehouse is doing and has done, in shared memory.
 */
#ifndef DT_SCHEDULER_POOL_USAGE_H
#define DT_SCHEDULER_POOL_USAGE_H

#include "scheduler/pool/warehouse.h"

extern void usage_request_memory(void);
extern void usage_attach_memory(void);

/* Count a refresh or a task's run that has ended.  If the hash table is full, it goes uncounted. */
extern void usage_add(const JobEvent *event);

/* Store the current load of a warehouse, for usage_load(). */
extern void usage_publish(const char *warehouse, const WarehouseLoad *load);

/* Remove all of a database's entries. */
extern void usage_forget_database(Oid database);

/* Remove this database's entries for dropped warehouses, tables and tasks.  Needs a transaction. */
extern void usage_forget_dropped(void);

/* The load that the scheduler last published for a warehouse; all zero if it has published none. */
extern WarehouseLoad usage_load(const char *warehouse);

#endif
