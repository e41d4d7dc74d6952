/*
 * capture_backoff.c
 *	  Delay the start of capture after it has crashed the server again and again.
 *
 * If some WAL makes capture crash, it meets the same WAL after each restart.  So the scheduler
 * counts the starts of capture in a file, and removes the file once capture has caught up, or when
 * the scheduler exits without a crash.  After a few starts that were cut short by crashes, capture
 * is started later and later.
 *
 * The file is in pg_stat_tmp, whose contents base backups leave out.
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

/* So many starts in a row are not delayed. */
#define PROMPT_CAPTURE_STARTS 3
#define MAX_CAPTURE_PAUSE_SECONDS 600

static struct
{
	char path[MAXPGPATH]; /* the file's size is the count; empty until that has been read */
	int starts;			  /* the count, as it was when read */
	XLogRecPtr goal;	  /* the end of the WAL when this scheduler started capture; invalid before */
	bool has_caught_up;	  /* capture has reached the goal, or skips the WAL with a new slot */
} backoff;

/* Remove the file.  This is also an exit callback, which a crash does not run. */
static void
forget_capture_starts(int code, Datum argument)
{
	/* A scheduler whose turn has ended before it started capture leaves the count to the next. */
	if (code != 0 || !XLogRecPtrIsInvalid(backoff.goal))
		(void) unlink(backoff.path);
}

/*
 * Read the count, and set the time before which capture must not start, unless the scheduler of an
 * earlier turn has.
 */
static void
read_capture_starts(void)
{
	struct stat status;
	int pause;

	snprintf(backoff.path, sizeof(backoff.path), PG_STAT_TMP_DIR "/" EXTENSION_NAME "_capture.%u", MyDatabaseId);
	on_proc_exit(forget_capture_starts, (Datum) 0);
	backoff.starts = stat(backoff.path, &status) == 0 ? (int) status.st_size : 0;
	if (backoff.starts < PROMPT_CAPTURE_STARTS || turn_notes()->capture_not_before != 0)
		return;

	pause = Min(1 << Min(backoff.starts - PROMPT_CAPTURE_STARTS, 10), MAX_CAPTURE_PAUSE_SECONDS);
	turn_notes()->capture_not_before = GetCurrentTimestamp() + pause * USECS_PER_SEC;
	capture_publish_error("the server crashed again and again before change capture had caught up");
	ereport(WARNING,
			(errmsg("change capture will start in %d s", pause),
			 errdetail("The server has crashed %d times in a row before capture had caught up.", backoff.starts),
			 errhint("If capture is the cause, dropping its replication slot skips the WAL that it has not read. "
					 "Dynamic tables then rebuild, and streams are stale.")));
}

/* Add one to the stored count, and have the scheduler woken when capture has caught up. */
static void
count_capture_start(void)
{
	int file = OpenTransientFile(backoff.path, O_WRONLY | O_CREAT | PG_BINARY);

	Assert(backoff.path[0] != '\0' && XLogRecPtrIsInvalid(backoff.goal));
	if (file < 0 || ftruncate(file, backoff.starts + 1) != 0)
		ereport(DEBUG1, (errcode_for_file_access(), errmsg_internal("could not write file \"%s\": %m", backoff.path)));
	if (file >= 0)
		CloseTransientFile(file);
	backoff.goal = capture_wal_end();
	XLogFlush(backoff.goal);
	capture_wake_scheduler_at(backoff.goal);
}

bool
capture_backoff_allow_start(void)
{
	CaptureStatus status;

	if (backoff.has_caught_up)
		return true;
	if (backoff.path[0] == '\0')
		read_capture_starts();
	if (GetCurrentTimestamp() < turn_notes()->capture_not_before)
		return false;
	if (XLogRecPtrIsInvalid(backoff.goal))
		count_capture_start();

	status = capture_status();
	backoff.has_caught_up = status.phase == CAPTURE_CREATING_SLOT || status.position >= backoff.goal;
	if (backoff.has_caught_up)
		forget_capture_starts(0, (Datum) 0);
	return true;
}
