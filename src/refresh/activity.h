/*
 * activity.h
 *	  Show other sessions how far a refresh has got.
 */
#ifndef DT_REFRESH_ACTIVITY_H
#define DT_REFRESH_ACTIVITY_H

#include "utils/relcache.h"

#include "refresh/table.h"

/* The progress of one refresh.  A count is -1 where it is not known. */
typedef struct Activity
{
	int pid;
	Oid database;
	Oid relid;

	/* These are copied because other sessions cannot look up a table that is still being created. */
	Oid owner;
	NameData name;
	NameData schema_name;

	RefreshTrigger trigger;
	RefreshAction action;
	TimestampTz start_time;
	int64 changes;				/* to be applied by an incremental refresh */
	int64 source_rows_estimate; /* this and the next only where the whole query runs */
	int64 source_rows_read;
	int64 rows_computed; /* -1 until the writing begins */
	int64 rows_written;
} Activity;

extern void activity_request_memory(void);
extern void activity_attach_memory(void);

/*
 * Show a refresh until activity_end() or the end of the current subtransaction, which the caller
 * must be in.  Only one is shown at a time.  activity_end() does nothing if none is.
 */
extern void activity_begin(const Refresh *refresh, Relation table, int64 changes);
extern void activity_end(void);

/* The refresh has computed this many rows or changes, and goes on to write them. */
extern void activity_computed(int64 rows);

/* A copy of the Activity of each refresh that is under way in this database. */
extern List *activity_list(void);

#endif
