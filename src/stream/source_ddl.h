/*
 * source_ddl.h
 *	  Keep streams right through DDL on their sources.
 *
 * None of these fails the statement: a stream that cannot keep up goes stale.
 */
#ifndef DT_STREAM_SOURCE_DDL_H
#define DT_STREAM_SOURCE_DDL_H

#include "changelog/offset.h"
#include "stream/progress.h"

/* The caller has the table to itself.  Returns whether any stream logged its rows. */
extern bool stream_ddl_before_truncate(Oid relid);

/* After some relations have come to be under these tables. */
extern void stream_ddl_note_attached_partition(List *members, List *ancestors);

/*
 * As a relation, which the caller has to itself, leaves these tables.  "doomed"
 * are the tables that are about to be dropped, or NIL.
 */
extern void stream_ddl_note_detached_partition(Oid member, List *ancestors, List *doomed);

/* The Progress of each stream that follows a relation and is not recorded as stale. */
extern List *stream_ddl_followers(Oid member);

/* Make a table's streams stale.  The phrase completes a sentence about it. */
extern void stream_ddl_lose(Oid relid, const char *phrase);

#endif
