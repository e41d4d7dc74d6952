/*
 * history.h
 *	  The record of refreshes.
 */
#ifndef DT_REFRESH_HISTORY_H
#define DT_REFRESH_HISTORY_H

#include "access/htup.h"
#include "access/tupdesc.h"
#include "datatype/timestamp.h"

#include "catalog/private_table.h"

/* The numbers of these three are stored. */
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

typedef enum RefreshAction
{
	ACTION_NONE,
	ACTION_NO_DATA,
	ACTION_INCREMENTAL,
	ACTION_FULL,
	ACTION_REINITIALIZE
} RefreshAction;

/* It holds no pointer, so that it can be mailed. */
typedef struct HistoryEntry
{
	Oid relid;
	RefreshState state;
	RefreshTrigger trigger;
	RefreshAction action;
	TimestampTz data_timestamp;
	TimestampTz start_time;
	TimestampTz end_time;
	int64 queued; /* microseconds */
	int64 rows_inserted;
	int64 rows_deleted;
	int error_code; /* 0 for none */
	char message[1500];
} HistoryEntry;

extern const char *history_state_name(RefreshState state);
extern const char *history_trigger_name(RefreshTrigger trigger);
extern const char *history_action_name(RefreshAction action);

extern void history_set_message(HistoryEntry *entry, const char *message);
extern void history_set_error(HistoryEntry *entry, RefreshState state, const ErrorData *error);

extern void history_add(const HistoryEntry *entry);

/* Have it added although this transaction is about to fail. */
extern void history_add_apart(const HistoryEntry *entry);

/* A table's retained entries, newest first. */
extern PrivateScan *history_scan(Oid relid);
extern bool history_next(PrivateScan *scan, HistoryEntry *entry);

/* Delete what is past retention.  The caller has a lock on the table. */
extern void history_trim(Oid relid);

/* As a refresh_record, without what the current user may not see. */
extern HeapTuple history_record(const HistoryEntry *entry, TupleDesc desc);

#endif
