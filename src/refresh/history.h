/*
 * history.h
 *	  The private table _history, with an entry for each refresh of each dynamic table.
 */
#ifndef DT_REFRESH_HISTORY_H
#define DT_REFRESH_HISTORY_H

#include "access/htup.h"
#include "access/tupdesc.h"
#include "datatype/timestamp.h"

#include "catalog/private_table.h"

/* The numbers of this enum and of the next two are stored, and must not change. */
typedef enum RefreshState
{
	STATE_SUCCEEDED,
	STATE_FAILED,
	STATE_CANCELLED,
	STATE_UPSTREAM_FAILED
} RefreshState;

typedef enum RefreshTrigger
{
	TRIGGER_SCHEDULED,
	TRIGGER_MANUAL,
	TRIGGER_CREATION
} RefreshTrigger;

/* What a refresh did.  docs/concepts.md explains each action. */
typedef enum RefreshAction
{
	ACTION_NONE, /* it did not succeed */
	ACTION_NO_DATA,
	ACTION_INCREMENTAL,
	ACTION_FULL,
	ACTION_REINITIALIZE
} RefreshAction;

/* An entry holds no pointer, so that it can be sent to the scheduler through shared memory. */
typedef struct HistoryEntry
{
	Oid relid;
	RefreshState state;
	RefreshTrigger trigger;
	RefreshAction action;
	TimestampTz data_timestamp;
	TimestampTz start_time;
	TimestampTz end_time;
	int64 queued; /* microseconds from when it was due until it had its consumer locks */
	int64 rows_inserted;
	int64 rows_deleted;
	int error_code;		/* an SQLSTATE; 0 for none */
	char message[1500]; /* the error, or the reason for the action; may be empty */
} HistoryEntry;

/* The names that users see.  That of ACTION_NONE is NULL. */
extern const char *history_state_name(RefreshState state);
extern const char *history_trigger_name(RefreshTrigger trigger);
extern const char *history_action_name(RefreshAction action);

/* A message that is too long is cut between two characters. */
extern void history_set_message(HistoryEntry *entry, const char *message);

/* Make the entry that of a refresh which has just ended with this error. */
extern void history_set_error(HistoryEntry *entry, RefreshState state, const ErrorData *error);

extern void history_add(const HistoryEntry *entry);

/* Ask the scheduler to add the entry, for a transaction that is about to fail.  The entry may be lost. */
extern void history_add_through_scheduler(const HistoryEntry *entry);

/*
 * Scan a table's entries, newest first.  history_next() returns false at the end, or at the first
 * entry that has expired.  End the scan with private_table_end().
 */
extern PrivateScan *history_scan(Oid relid);
extern bool history_next(PrivateScan *scan, HistoryEntry *entry);

/*
 * Delete a table's entries that have expired or are too many.  The caller's lock keeps DROP of the
 * table out.
 */
extern void history_trim(Oid relid);

/* The entry as a row of type refresh_record, without what the current user may not see. */
extern HeapTuple history_record(const HistoryEntry *entry, TupleDesc desc);

#endif
