/*
 * private_table.h
 *	  Read and write the extension's own relations.
 */
#ifndef DT_CATALOG_PRIVATE_TABLE_H
#define DT_CATALOG_PRIVATE_TABLE_H

#include "access/genam.h"
#include "utils/relcache.h"

#define STORAGE_MAX_COLUMNS 24

/* Each has an index, named with the suffix "_key", that begins with an OID. */
#define STORAGE_CAPTURE "_capture"
#define STORAGE_SOURCES "_sources"
#define STORAGE_LOG "_change_log"
#define STORAGE_OFFSETS "_offsets"
#define STORAGE_STATUS "_status"
#define STORAGE_HISTORY "_history"
#define STORAGE_MISSED_LAGS "_misses"
#define STORAGE_WEBHOOKS "_webhooks"
#define STORAGE_GRAPH_RUNS "_graph_runs"
#define STORAGE_TASK_RUNS "_task_runs"
#define STORAGE_TASK_REQUESTS "_task_requests"
#define STORAGE_STREAMS "_streams"
#define STORAGE_STREAM_GAPS "_stream_gaps"

typedef struct StorageRow
{
	Datum values[STORAGE_MAX_COLUMNS];
	bool nulls[STORAGE_MAX_COLUMNS];
} StorageRow;

typedef struct StorageScan
{
	StorageRow row; /* valid until the next call */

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
} StorageScan;

/* InvalidOid unless the extension is wholly installed in this database. */
extern Oid storage_extension(void);
extern bool storage_extension_is_uncommitted(void);

/* Has this transaction created the relation, or changed its pg_class row? */
extern bool storage_relation_is_uncommitted(Oid relid);

/* Any relation's file as a snapshot saw it; InvalidOid if it saw no such relation. */
extern Oid storage_filenode_under(Oid relid, Snapshot snapshot);

extern Oid storage_relid(const char *name);
extern bool storage_owns_relation(Oid relid);

/* One of these relations or their indexes, once it is known to have the columns that layout.c lists. */
extern Relation storage_open(const char *name, LOCKMODE mode);

/* Rows in index order: those whose first key is "key", or all for InvalidOid. */
extern StorageScan *storage_scan(const char *name, Oid key);

/* Start at a value of the second key, a 64-bit integer. */
extern void storage_scan_from(StorageScan *scan, int64 lowest);

/* Keep to one value of the second key, an OID. */
extern void storage_scan_within(StorageScan *scan, Oid key);

extern bool storage_next(StorageScan *scan);

/* The transaction that wrote the current row. */
extern TransactionId storage_row_xmin(const StorageScan *scan);

/* For a row that no lock of locks.h guards.  False if another transaction is changing it. */
extern bool storage_try_lock(StorageScan *scan);

extern void storage_update(StorageScan *scan, StorageRow *row);
extern void storage_delete(StorageScan *scan);
extern void storage_end(StorageScan *scan);

extern void storage_insert(const char *name, StorageRow *row);

/* Replace or add the one row that has this row's first value. */
extern void storage_put(const char *name, StorageRow *row);
extern void storage_delete_all(const char *name, Oid key);

/* The distinct values of the first key, without reading every row. */
extern List *storage_keys(const char *name);

/* A number that no other call in this installation has returned. */
extern int64 storage_next_id(void);

extern void storage_set_text(StorageRow *row, int column, const char *text);
extern char *storage_get_text(const StorageRow *row, int column);

#endif
