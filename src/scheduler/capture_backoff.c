/*
 * capture_backoff.c
 *	  Delay the start of capture after it has crashed the server again and again.
 *
 * Capture would meet the same WAL again.  Another file counts its starts since
 * it last caught up, and after a few it is started later and later.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "capture/status.h"
#include "scheduler/capture_backoff.h"
#include "scheduler/turns.h"
#include "util/settings.h"

#define PROMPT_CAPTURE_STARTS 3
#define MAX_CAPTURE_PAUSE_SECONDS 600

static struct
{
	char path[MAXPGPATH]; /* its size is the count */
	int starts;
	XLogRecPtr goal; /* invalid until this scheduler has started capture */
	bool is_over;
} trial;

static void
forget_capture_starts(int code, Datum argument)
{
	/* A scheduler whose turn has ended before it started capture leaves the count to the next. */
	if (code != 0 || !XLogRecPtrIsInvalid(trial.goal))
		(void) unlink(trial.path);
}

static void
begin_trial(void)
{
	struct stat status;
	int pause;

	snprintf(trial.path, sizeof(trial.path), PG_STAT_TMP_DIR "/" EXTENSION_NAME "_capture.%u", MyDatabaseId);
	on_proc_exit(forget_capture_starts, (Datum) 0);
	trial.starts = stat(trial.path, &status) == 0 ? (int) status.st_size : 0;
	if (trial.starts < PROMPT_CAPTURE_STARTS || turn_notes()->capture_not_before != 0)
		return;

	pause = Min(1 << Min(trial.starts - PROMPT_CAPTURE_STARTS, 10), MAX_CAPTURE_PAUSE_SECONDS);
	turn_notes()->capture_not_before = GetCurrentTimestamp() + pause * USECS_PER_SEC;
	capture_publish_error("the server crashed again and again before change capture had caught up");
	ereport(WARNING,
			(errmsg("change capture will start in %d s", pause),
			 errdetail("The server has crashed %d times in a row before capture had caught up.", trial.starts),
			 errhint("If capture is the cause, dropping its replication slot skips the WAL that it has not read. "
					 "Dynamic tables then rebuild, and streams are stale.")));
}

static void
count_capture_start(void)
{
	int file = OpenTransientFile(trial.path, O_WRONLY | O_CREAT | PG_BINARY);

	if (file < 0 || ftruncate(file, trial.starts + 1) != 0)
		ereport(DEBUG1, (errcode_for_file_access(), errmsg_internal("could not write file \"%s\": %m", trial.path)));
	if (file >= 0)
		CloseTransientFile(file);
	trial.goal = capture_wal_end();
	XLogFlush(trial.goal);
	capture_wake_scheduler_at(trial.goal);
}

bool
crash_backoff_allow_capture(void)
{
	CaptureStatus status;

	if (trial.is_over)
		return true;
	if (trial.path[0] == '\0')
		begin_trial();
	if (GetCurrentTimestamp() < turn_notes()->capture_not_before)
		return false;
	if (XLogRecPtrIsInvalid(trial.goal))
		count_capture_start();

	status = capture_status();
	trial.is_over = status.phase == CAPTURE_CREATING_SLOT || status.position >= trial.goal;
	if (trial.is_over)
		forget_capture_starts(0, (Datum) 0);
	return true;
}
