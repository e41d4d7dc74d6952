/*
 * readers.c
 *	  When each dynamic table was last read, so that health() can report one that nobody reads.
 *
 * PostgreSQL's statistics cannot tell, because refreshes scan the table too.  The times are in a
 * fixed array in shared memory, indexed by a hash of the database and the table.  Queries must not
 * contend for it, so it has no lock, and an entry is written only if it is older than PRECISION.
 * Tables may share an entry, so an unread table can seem to have been read, but never the reverse.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/shmem.h"

#include "monitor/readers.h"

#define ENTRIES 16384
#define PRECISION (USECS_PER_SEC / 10)

static pg_atomic_uint64 *times;

void
readers_request_memory(void)
{
	RequestAddinShmemSpace(ENTRIES * sizeof(pg_atomic_uint64));
}

void
readers_attach_memory(void)
{
	bool found;

	times = ShmemInitStruct("dynamic_tables readers", ENTRIES * sizeof(pg_atomic_uint64), &found);
	for (int i = 0; !found && i < ENTRIES; i++)
		pg_atomic_init_u64(&times[i], 0);
}

static pg_atomic_uint64 *
entry_of(Oid relid)
{
	return &times[(murmurhash32(MyDatabaseId) + relid) % ENTRIES];
}

TimestampTz
readers_last_time(Oid relid)
{
	return (TimestampTz) pg_atomic_read_u64(entry_of(relid));
}

void
readers_note(Oid relid)
{
	TimestampTz now = GetCurrentStatementStartTimestamp();

	if (now >= readers_last_time(relid) + PRECISION)
		pg_atomic_write_u64(entry_of(relid), (uint64) now);
}
