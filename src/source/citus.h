/*
 * citus.h
 *	  What Citus has done, or is doing, with a table.
 */
#ifndef DT_SOURCE_CITUS_H
#define DT_SOURCE_CITUS_H

#include "nodes/pg_list.h"

extern bool citus_is_installed(void);

/* If Citus keeps the table's rows in shards, a phrase that says so; or else NULL.  Does not lock the table. */
extern const char *citus_obstacle(Oid relid);

/* OIDs of the tables whose entry in Citus's catalog this transaction wrote. */
extern List *citus_tables_changed(void);

/* Is the table a shard of some Citus table? */
extern bool citus_is_shard(Oid relid);

/* Is Citus in the middle of replacing a table, and creating its views again? */
extern bool citus_is_converting(void);

#endif
