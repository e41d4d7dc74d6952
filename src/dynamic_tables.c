/*
 * dynamic_tables.c
 *	  The library's entry point: connect each layer to the server.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"

#include "source/identity_dump.h"
#include "capture/orphan_slots.h"
#include "capture/pglogical_apply.h"
#include "model/redact.h"
#include "model/answer_refcount.h"
#include "model/usage.h"
#include "catalog/definition.h"
#include "catalog/version.h"
#include "catalog/publication_list.h"
#include "catalog/unpublished.h"
#include "commands/conversions.h"
#include "commands/hooks.h"
#include "commands/pglogical.h"
#include "commands/subscriptions.h"
#include "pipe/pipe.h"
#include "monitor/readers.h"
#include "refresh/activity.h"
#include "source/own_writes.h"
#include "util/freshness.h"
#include "util/settings.h"
#include "util/shared.h"
#include "scheduler/crash_backoff.h"
#include "scheduler/launcher.h"
#include "scheduler/maintenance/upgrade_mark.h"
#include "scheduler/pool/usage.h"
#include "scheduler/pool/warehouse.h"
#include "task/task.h"
#include "stream/hooks.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

static shmem_request_hook_type next_shmem_request;
static shmem_startup_hook_type next_shmem_startup;

static void
request_shared_memory(void)
{
	if (next_shmem_request != NULL)
		next_shmem_request();
	shared_request_memory();
	freshness_request_memory();
	warehouse_request_memory();
	usage_request_memory();
	model_usage_request_memory();
	crash_backoff_request_memory();
	activity_request_memory();
	readers_request_memory();
}

static void
attach_shared_memory(void)
{
	if (next_shmem_startup != NULL)
		next_shmem_startup();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	shared_attach_memory();
	freshness_attach_memory();
	warehouse_attach_memory();
	usage_attach_memory();
	model_usage_attach_memory();
	crash_backoff_attach_memory();
	activity_attach_memory();
	readers_attach_memory();
	LWLockRelease(AddinShmemInitLock);
}

void
_PG_init(void)
{
	/* Loaded any other way, each function says how to mend that. */
	if (!process_shared_preload_libraries_in_progress)
		return;

	version_define_setting();
	settings_define();
	definition_register_provider();
	identity_dump_register_provider();
	task_register_provider();
	pipe_register_provider();
	upgrade_mark_register_provider();
	answer_refcount_install();
	unpublished_install_hooks();

	next_shmem_request = shmem_request_hook;
	shmem_request_hook = request_shared_memory;
	next_shmem_startup = shmem_startup_hook;
	shmem_startup_hook = attach_shared_memory;

	/* pg_upgrade copies the catalogs as they are, and needs the slots idle. */
	if (IsBinaryUpgrade)
	{
		orphan_slots_hide_from_upgrade();
		upgrade_mark_install_hooks();
		return;
	}

	hooks_install();
	conversions_install_hooks();
	subscriptions_install_hooks();
	pglogical_functions_install_hooks();
	pglogical_apply_install_hooks();
	publication_list_install_hooks();
	stream_hooks_install();
	own_writes_install_hooks();
	redact_install();
	crash_backoff_install();
	launcher_register();
}
