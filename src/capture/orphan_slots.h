/*
 * orphan_slots.h
 *	  Drop or hide our replication slots where no capture worker will use them.
 */
#ifndef DT_CAPTURE_ORPHAN_SLOTS_H
#define DT_CAPTURE_ORPHAN_SLOTS_H

#include "nodes/pg_list.h"

/* On a standby, drop our slots that are left from when this server was the primary. */
extern void orphan_slots_drop_superseded(void);

/* The OIDs of the databases that have a slot of ours. */
extern List *orphan_slots_list_databases(void);

/* Drop our slots of a database that will get no scheduler.  Returns false if one is still in use. */
extern bool orphan_slots_drop_unserved(Oid database);

/* Call before each query of a server that pg_upgrade has started. */
extern void orphan_slots_hide_from_upgrade(void);

#endif
