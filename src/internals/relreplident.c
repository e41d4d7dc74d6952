/*
 * relreplident.c
 *	  Change a table's replica identity without locking out its readers and writers.
 *
 * This file updates pg_class.relreplident and nothing else, so an identity index
 * keeps its mark in pg_index.  A transaction that is already writing the table may
 * go on under the former identity; source/tracking_start.c waits for those.
 *
 * Why it is needed: ALTER TABLE ... REPLICA IDENTITY takes AccessExclusiveLock.
 * Creating a dynamic table would then wait for every reader of its sources, and the
 * application would queue behind it.  The statement would also clear the mark of the
 * identity index, which is how a table gets that index back, also after a restore.
 *
 * What would break it: readers that come to depend on the identity, a writer that
 * does not take in the change when it next locks the table, or a PostgreSQL that
 * trusts pg_index.indisreplident whatever relreplident says.
 *
 * Tests: test/specs/tracking_locks.spec; test/t/018_migration_locks.pl.
 */
#include "postgres.h"

#include "internals/class_row.h"
#include "internals/relreplident.h"

char
relreplident_set(Oid relid, char identity)
{
	ClassRow row = class_row_begin(relid);
	char former = row.form->relreplident;

	row.form->relreplident = identity;
	class_row_end(row, former != identity);
	return former;
}
