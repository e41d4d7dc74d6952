/*
 * migration.h
 *	  Carry a stream's pending changes across a statement that changes what its rows are.
 */
#ifndef DT_STREAM_MIGRATION_H
#define DT_STREAM_MIGRATION_H

#include "stream/retype.h"

/* One stream's part in one statement.  The caller sets the first fields, and zeroes the rest. */
typedef struct Migration
{
	Oid relid;
	bool redefines;	 /* the statement may give existing rows other values, or the source other tables */
	List *new_roots; /* the StreamRoots that the stream is expected to have afterwards, if those are known */
	Retype *retype;	 /* or NULL */

	/* Private. */
	Snapshot snapshot;	 /* the instant of the migration; NULL if nothing was saved */
	RowSet *former_rows; /* all the source's rows then, if they are to be compared */
	int64 stamp;
	TimestampTz renewed_at;
} Migration;

/*
 * Call these around the statement, in one subtransaction.  The caller holds AccessExclusiveLock
 * on the stream, and on any table whose rows or columns the statement changes.  They wait for
 * capture, and raise an error rather than lose a change.
 */
extern void migration_begin(Migration *migration);
extern void migration_finish(Migration *migration);

#endif
