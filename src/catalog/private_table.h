/*
 * private_table.h
 *	  Read and write the extension's own relations.
 */
#ifndef DT_CATALOG_PRIVATE_TABLE_H
#define DT_CATALOG_PRIVATE_TABLE_H

#include "access/genam.h"
#include "utils/relcache.h"

#include "catalog/extension.h"
#include "catalog/relation.h"

#define PRIVATE_MAX_COLUMNS 24

/* Each has an index, named with the suffix "_key", that begins with an OID. */
#define PRIVATE_CAPTURE "_capture"
#define PRIVATE_SOURCES "_sources"
#define PRIVATE_LOG "_change_log"
#define PRIVATE_OFFSETS "_offsets"
#define PRIVATE_STATUS "_status"
#define PRIVATE_HISTORY "_history"
#define PRIVATE_MISSED_LAGS "_misses"
#define PRIVATE_WEBHOOKS "_webhooks"
#define PRIVATE_GRAPH_RUNS "_graph_runs"
#define PRIVATE_TASK_RUNS "_task_runs"
#define PRIVATE_TASK_REQUESTS "_task_requests"
#define PRIVATE_STREAMS "_streams"
#define PRIVATE_STREAM_GAPS "_stream_gaps"

typedef struct PrivateRow
{
	Datum values[PRIVATE_MAX_COLUMNS];
	bool nulls[PRIVATE_MAX_COLUMNS];
} PrivateRow;

typedef struct PrivateScan
{
	PrivateRow row; /* valid until the next call */

	/* May be changed before the first row is read. */
	ScanDirection direction;
	const char *index_suffix;
	Snapshot snapshot; /* NULL for the latest, whatever the isolation level */

	/* Private. */
	const char *name;
	ScanKeyData keys[2];
	int nkeys;
	Relation table;
	Relation index;
	Snapshot own_snapshot;
	SysScanDesc scan;
	HeapTuple tuple;
	bool wrote;
} PrivateScan;

extern Oid private_table_relid(const char *name);
extern bool is_private_table(Oid relid);

/* One of these relations or their indexes, once it is known to have the columns that layout.c lists. */
extern Relation private_table_open(const char *name, LOCKMODE mode);

/* Rows in index order: those whose first key is "key", or all for InvalidOid. */
extern PrivateScan *private_table_scan(const char *name, Oid key);

/* Start at a value of the second key, a 64-bit integer. */
extern void private_table_scan_from(PrivateScan *scan, int64 lowest);

/* Keep to one value of the second key, an OID. */
extern void private_table_scan_within(PrivateScan *scan, Oid key);

extern bool private_table_next(PrivateScan *scan);

/* The transaction that wrote the current row. */
extern TransactionId private_table_row_xmin(const PrivateScan *scan);

/* For a row that no lock of locks.h guards.  False if another transaction is changing it. */
extern bool private_table_try_lock(PrivateScan *scan);

extern void private_table_update(PrivateScan *scan, PrivateRow *row);
extern void private_table_delete(PrivateScan *scan);
extern void private_table_end(PrivateScan *scan);

extern void private_table_insert(const char *name, PrivateRow *row);

/* Replace or add the one row that has this row's first value. */
extern void private_table_put(const char *name, PrivateRow *row);
extern void private_table_delete_all(const char *name, Oid key);

/* The distinct values of the first key, without reading every row. */
extern List *private_table_keys(const char *name);

/* A number that no other call in this installation has returned. */
extern int64 private_table_next_id(void);

extern void private_table_set_text(PrivateRow *row, int column, const char *text);
extern char *private_table_get_text(const PrivateRow *row, int column);

#endif
