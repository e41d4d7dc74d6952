/*
 * usage.c
 *	  What each warehouse is doing and has done, kept in shared memory.
 *
 * Like PostgreSQL's own counters it costs no write, and starts again from zero
 * when the server does.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "storage/shmem.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "catalog/access.h"
#include "catalog/definition.h"
#include "catalog/private_table.h"
#include "catalog/warehouses.h"
#include "util/shared.h"
#include "scheduler/pool/usage.h"
#include "task/task.h"

#define MAX_ENTRIES 8192

PG_FUNCTION_INFO_V1(dt_warehouse_usage);

typedef struct UsageKey
{
	Oid database;
	Oid object; /* InvalidOid in the entry that holds the load */
	JobKind kind;
	char warehouse[NAMEDATALEN];
} UsageKey;

/* Durations are in microseconds. */
typedef struct Usage
{
	UsageKey key;
	WarehouseLoad load;
	TimestampTz since;
	int64 jobs;
	int64 busy;
	int64 cpu;
	int64 queued;
} Usage;

static HTAB *entries;

void
usage_request_memory(void)
{
	RequestAddinShmemSpace(hash_estimate_size(MAX_ENTRIES, sizeof(Usage)));
}

void
usage_attach_memory(void)
{
	HASHCTL control = {.keysize = sizeof(UsageKey), .entrysize = sizeof(Usage)};

	entries = ShmemInitHash("dynamic_tables usage", MAX_ENTRIES, MAX_ENTRIES, &control,
							HASH_ELEM | HASH_BLOBS | HASH_FIXED_SIZE);
}

static Usage *
search(const char *warehouse, JobKind kind, Oid object, HASHACTION action)
{
	UsageKey key = {MyDatabaseId, object, kind};
	Usage *usage;
	bool found;

	strlcpy(key.warehouse, warehouse, sizeof(key.warehouse));
	usage = hash_search(entries, &key, action, &found);
	if (usage != NULL && !found)
		*usage = (Usage){.key = key};
	return usage;
}

void
usage_add(const JobEvent *event)
{
	const Job *job = &event->job;
	TimestampTz now = GetCurrentTimestamp();
	Usage *usage;

	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	usage = search(job->warehouse, job->kind, job->object, HASH_ENTER_NULL);
	if (usage != NULL)
	{
		if (usage->jobs++ == 0)
			usage->since = job->started;
		usage->busy += Max(now - job->started, 0);
		usage->cpu += event->cpu;
		usage->queued += Max(job->started - job->due, 0);
	}
	LWLockRelease(shared_lock());
}

void
usage_publish(const char *warehouse, const WarehouseLoad *load)
{
	Usage *usage;

	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	usage = search(warehouse, JOB_REFRESH, InvalidOid, HASH_ENTER_NULL);
	if (usage != NULL)
		usage->load = *load;
	LWLockRelease(shared_lock());
}

WarehouseLoad
usage_load(const char *warehouse)
{
	WarehouseLoad load = {0};
	const Usage *usage;

	LWLockAcquire(shared_lock(), LW_SHARED);
	usage = search(warehouse, JOB_REFRESH, InvalidOid, HASH_FIND);
	if (usage != NULL)
		load = usage->load;
	LWLockRelease(shared_lock());
	return load;
}

static List *
copy_entries(Oid database)
{
	List *copies = NIL;
	HASH_SEQ_STATUS scan;

	LWLockAcquire(shared_lock(), LW_SHARED);
	hash_seq_init(&scan, entries);
	for (const Usage *usage; (usage = hash_seq_search(&scan)) != NULL;)
		if (usage->key.database == database)
			copies = lappend(copies, memcpy(palloc(sizeof(Usage)), usage, sizeof(Usage)));
	LWLockRelease(shared_lock());
	return copies;
}

static void
forget(const UsageKey *key)
{
	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	hash_search(entries, key, HASH_REMOVE, NULL);
	LWLockRelease(shared_lock());
}

void
usage_forget_database(Oid database)
{
	ListCell *cell;

	foreach(cell, copy_entries(database))
		forget(lfirst(cell));
}

static bool
is_dropped(const UsageKey *key)
{
	if (strcmp(key->warehouse, DEFAULT_WAREHOUSE) != 0 && server_find(&warehouse_kind, key->warehouse, true) == NULL)
		return true;
	return OidIsValid(key->object) &&
		   !SearchSysCacheExists1(key->kind == JOB_TASK ? PROCOID : RELOID, ObjectIdGetDatum(key->object));
}

void
usage_forget_dropped(void)
{
	ListCell *cell;

	foreach(cell, copy_entries(MyDatabaseId))
		if (is_dropped(lfirst(cell)))
			forget(lfirst(cell));
}

/* Returns false if it is gone, or not for the current user to see. */
static bool
describe_object(PrivateRow *row, int column, const UsageKey *key)
{
	const Task *task = key->kind == JOB_TASK ? task_read(key->object) : NULL;

	if (task != NULL ? !task_may_monitor(task->owner) : key->kind == JOB_TASK || !access_may_monitor(key->object))
		return false;
	private_table_set_text(row, column, task != NULL ? task->name : get_rel_name(key->object));
	private_table_set_text(row, column + 1, get_namespace_name(task != NULL ? task->schema : get_rel_namespace(key->object)));
	private_table_set_text(row, column + 2, task != NULL ? "TASK" : "DYNAMIC_TABLE");
	return true;
}

static Datum
seconds(int64 microseconds)
{
	return Float8GetDatum((double) microseconds / USECS_PER_SEC);
}

Datum
dt_warehouse_usage(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, copy_entries(MyDatabaseId))
	{
		const Usage *usage = lfirst(cell);
		PrivateRow row = {0};
		int column = 4;

		if (usage->jobs == 0 || is_dropped(&usage->key) || !describe_object(&row, 1, &usage->key))
			continue;
		private_table_set_text(&row, 0, usage->key.warehouse);
		row.values[column++] = Int64GetDatum(usage->jobs);
		row.values[column++] = seconds(usage->busy);
		row.values[column++] = seconds(usage->cpu);
		row.values[column++] = seconds(usage->queued);
		row.values[column++] = TimestampTzGetDatum(usage->since);
		tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.nulls);
	}
	return (Datum) 0;
}
