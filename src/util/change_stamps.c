/*
 * change_stamps.c
 *	  Tell cheaply whether capture has logged changes for a table.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/shmem.h"

#include "util/change_stamps.h"
#include "util/shared.h"

#define STAMP_COUNT 16384

typedef struct ChangeStamps
{
	pg_atomic_uint64 latest;
	pg_atomic_uint64 by_table[STAMP_COUNT];
} ChangeStamps;

static ChangeStamps *stamps;

void
change_stamps_request_memory(void)
{
	RequestAddinShmemSpace(sizeof(ChangeStamps));
}

void
change_stamps_attach_memory(void)
{
	bool found;

	stamps = ShmemInitStruct("dynamic_tables change stamps", sizeof(ChangeStamps), &found);
	if (found)
		return;
	pg_atomic_init_u64(&stamps->latest, 0);
	for (int i = 0; i < STAMP_COUNT; i++)
		pg_atomic_init_u64(&stamps->by_table[i], 0);
}

static pg_atomic_uint64 *
stamp_of(Oid relid)
{
	return &stamps->by_table[(relid + murmurhash32(MyDatabaseId)) % STAMP_COUNT];
}

void
change_stamps_advance(Oid relid)
{
	/* Without the lock, another database's capture could overwrite the entry with a lower stamp. */
	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	pg_atomic_write_u64(stamp_of(relid), pg_atomic_add_fetch_u64(&stamps->latest, 1));
	LWLockRelease(shared_lock());
}

uint64
change_stamps_read(Oid relid)
{
	return pg_atomic_read_u64(stamp_of(relid));
}

uint64
change_stamps_latest(void)
{
	uint64 latest;

	/* Taking the lock ensures that every stamp up to the latest has been written to its entry. */
	LWLockAcquire(shared_lock(), LW_SHARED);
	latest = pg_atomic_read_u64(&stamps->latest);
	LWLockRelease(shared_lock());
	return latest;
}
