/*
 * relcache_identity.c
 *	  Give a table an identity index in this process's relation cache alone.
 *
 * This file edits the table's relation cache entry, and so the edit is lost at each
 * invalidation.  source/pglogical_apply.c makes it again in time.  For that it
 * needs a hook to be called after the table is locked, which it gets by moving
 * SharedInvalidMessageCounter: RangeVarGetRelid() then looks the name up once more.
 *
 * Why it is needed: an apply worker of pglogical finds rows only by an identity
 * index, and a tracked table has none, since it has REPLICA IDENTITY FULL.  The
 * catalog cannot say both, and pglogical has no setting or hook for choosing an
 * index.
 *
 * What would break it: a relation cache that keeps the identity index in other
 * fields or computes it at each use, a RangeVarGetRelid() that notices invalidations
 * by other means, or a pglogical that opens tables in another way.
 *
 * Test: test/t/138_pglogical.pl.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "storage/sinval.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "internals/relcache_identity.h"

void
relcache_identity_set_index(Relation table, Form_pg_index key)
{
	MemoryContext caller = MemoryContextSwitchTo(CacheMemoryContext);

	Assert(key->indrelid == RelationGetRelid(table));
	table->rd_replidindex = key->indexrelid;

	/* With pglogical.use_spi the worker asks for the columns, which the entry may have cached as none. */
	for (int i = 0; i < key->indnkeyatts; i++)
		table->rd_idattr = bms_add_member(table->rd_idattr, key->indkey.values[i] - FirstLowInvalidHeapAttributeNumber);
	MemoryContextSwitchTo(caller);
}

void
relcache_identity_repeat_lookup(void)
{
	SharedInvalidMessageCounter++;
}
