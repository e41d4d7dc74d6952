/*
 * crash_backoff.c
 *	  Count a refresh that crashed the server as a failure of its table.
 *
 * A refresh that is killed for its memory, or calls a function that crashes, would do so again
 * after every restart unless that counted as a failure.  Shared memory is gone by then, and a
 * commit before each refresh would make idle pipelines write.  So each worker keeps a "trace", a
 * small file that names the table it is refreshing, and that is never synced.
 *
 * A worker removes its trace however it exits, also when it is told to quit after another process
 * has crashed.  So a trace that is left belongs to a process that itself crashed or was killed, and
 * the next scheduler records a failure for its table.  A parallel worker keeps a copy of its
 * leader's trace, since the leader survives the crash for long enough to remove its own.
 *
 * A trace is named dynamic_tables.DATABASE.GENERATION.PID.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/parallel.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "internals/quit_handler.h"
#include "refresh/scheduled.h"
#include "scheduler/transaction.h"
#include "util/settings.h"
#include "scheduler/crash_backoff.h"

/* Base backups leave this directory's contents out. */
#define TRACE_DIRECTORY PG_STAT_TMP_DIR

/* The contents of a trace. */
typedef struct RefreshTrace
{
	Oid relid; /* InvalidOid between jobs */
	TimestampTz started;
} RefreshTrace;

/* When shared memory was created.  That tells the traces of living workers from those that a crash left. */
static TimestampTz *generation;

static char my_path[MAXPGPATH];
static int my_file = -1;

void
crash_backoff_request_memory(void)
{
	RequestAddinShmemSpace(sizeof(TimestampTz));
}

void
crash_backoff_attach_memory(void)
{
	bool found;

	generation = ShmemInitStruct("dynamic_tables generation", sizeof(TimestampTz), &found);
	if (!found)
		*generation = GetCurrentTimestamp();
}

static char *
database_prefix(void)
{
	return psprintf(EXTENSION_NAME ".%u.", MyDatabaseId);
}

static char *
generation_prefix(void)
{
	return psprintf("%s%lld.", database_prefix(), (long long) *generation);
}

static char *
trace_path(int pid)
{
	return psprintf(TRACE_DIRECTORY "/%s%d", generation_prefix(), pid);
}

static void
remove_my_trace(int code, Datum argument)
{
	(void) unlink(my_path);
}

/* Create this process's trace, and arrange for its removal.  Leaves my_file negative if that fails. */
static void
open_my_trace(void)
{
	Assert(my_file < 0);
	if (my_path[0] == '\0')
	{
		strlcpy(my_path, trace_path(MyProcPid), sizeof(my_path));
		ReserveExternalFD();
		on_proc_exit(remove_my_trace, (Datum) 0);
		quit_handler_remove_file(my_path);
	}
	my_file = BasicOpenFile(my_path, O_WRONLY | O_CREAT | O_TRUNC | PG_BINARY);
}

void
crash_backoff_note_table(Oid relid, TimestampTz started)
{
	RefreshTrace trace;

	memset(&trace, 0, sizeof(trace));
	trace.relid = relid;
	trace.started = started;
	if (my_file < 0)
		open_my_trace();
	if (my_file >= 0 && pg_pwrite(my_file, &trace, sizeof(trace), 0) != sizeof(trace))
		ereport(DEBUG1, (errcode_for_file_access(), errmsg_internal("could not write file \"%s\": %m", my_path)));
}

/* The relid is InvalidOid if the file is missing or incomplete. */
static RefreshTrace
read_trace(const char *path)
{
	int file = OpenTransientFile(path, O_RDONLY | PG_BINARY);
	RefreshTrace trace = {0};

	if (file < 0)
		return trace;
	if (read(file, &trace, sizeof(trace)) != sizeof(trace))
		trace.relid = InvalidOid;
	CloseTransientFile(file);
	return trace;
}

void
crash_backoff_before_query(void)
{
	static bool has_looked;

	if (IsParallelWorker() && !has_looked)
	{
		RefreshTrace trace = read_trace(trace_path(MyProc->lockGroupLeader->pid));

		has_looked = true;
		if (OidIsValid(trace.relid))
			crash_backoff_note_table(trace.relid, trace.started);
	}
}

static void
record_crash(void *arg)
{
	const RefreshTrace *trace = arg;
	ErrorData error = {.sqlerrcode = ERRCODE_INTERNAL_ERROR,
					   .message = "the worker crashed or was killed during the refresh"};

	scheduled_record_abort(trace->relid, trace->started, &error, true);

	/* The scheduler commits asynchronously, and the next crash must not undo this count. */
	ForceSyncCommit();
}

/* The paths of this database's traces from earlier generations. */
static List *
list_left_traces(void)
{
	const char *ours = database_prefix();
	const char *living = generation_prefix();
	DIR *directory = AllocateDir(TRACE_DIRECTORY);
	List *paths = NIL;

	for (struct dirent *entry; (entry = ReadDirExtended(directory, TRACE_DIRECTORY, LOG)) != NULL;)
		if (strncmp(entry->d_name, ours, strlen(ours)) == 0 && strncmp(entry->d_name, living, strlen(living)) != 0)
			paths = lappend(paths, psprintf(TRACE_DIRECTORY "/%s", entry->d_name));
	FreeDir(directory);
	return paths;
}

void
crash_backoff_record(void)
{
	List *counted = NIL;
	ListCell *cell;

	foreach(cell, list_left_traces())
	{
		RefreshTrace trace = read_trace(lfirst(cell));

		/* Several processes of one refresh can die together. */
		if (OidIsValid(trace.relid) && !list_member_oid(counted, trace.relid))
			(void) scheduler_try_transaction(record_crash, &trace);
		counted = lappend_oid(counted, trace.relid);
		(void) unlink(lfirst(cell));
	}
}
