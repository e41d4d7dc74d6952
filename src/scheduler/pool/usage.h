/*
 * usage.h
 *	  What each warehouse is doing and has done, kept in shared memory.
 */
#ifndef DT_SCHEDULER_POOL_USAGE_H
#define DT_SCHEDULER_POOL_USAGE_H

#include "scheduler/pool/warehouse.h"

extern void usage_request_memory(void);
extern void usage_attach_memory(void);

/* For the scheduler.  With no room left, an object goes without an entry. */
extern void usage_add(const JobEvent *event);
extern void usage_publish(const char *warehouse, const WarehouseLoad *load);
extern void usage_forget_database(Oid database);

/* In a transaction. */
extern void usage_forget_dropped(void);

extern WarehouseLoad usage_load(const char *warehouse);

#endif
