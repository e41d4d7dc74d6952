/*
 * slot_flags.h
 *	  Change the flags of a replication slot in shared memory.
 */
#ifndef DT_INTERNALS_SLOT_FLAGS_H
#define DT_INTERNALS_SLOT_FLAGS_H

#include "replication/slot.h"

/*
 * Make the slot that this process holds a failover slot that is no copy of another
 * server's, and save it if that changed anything.  Before PostgreSQL 17 this does nothing.
 */
extern void slot_flags_enable_failover(void);

/*
 * Have pg_replication_slots show each slot that "is_wanted" accepts as temporary, until the
 * server stops.  "is_wanted" runs under the slot's spinlock, and gets unused slots too.
 * Call only in a server that pg_upgrade started, where nothing acquires or saves a slot.
 */
extern void slot_flags_show_as_temporary(bool (*is_wanted)(const ReplicationSlot *slot));

#endif
