/*
 * worker_budget.c
 *	  Share the server's background worker slots between databases.
 *
 * A "slot" here is one of the max_worker_processes places that PostgreSQL has for background
 * workers.  Parallel queries, subscriptions and other extensions need slots too.  One database
 * takes no more than the sizes of its warehouses allow, but nothing bounds the number of
 * databases.  So once several databases are served, all of them together leave an eighth of
 * the slots free.
 *
 * Schedulers and capture processes get slots before workers do.  A database is in "shortage"
 * while it keeps asking for a slot in vain.  A slot for a worker goes to the database whose
 * shortage began first, unless that database has more workers than the one that is asking.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/proc.h"
#include "utils/timestamp.h"

#include "util/settings.h"
#include "util/worker_budget.h"

#define FREE_SHARE_DIVISOR 8

/* A scheduler, capture and one worker: with fewer processes, nothing is refreshed. */
#define LEAST_LIMIT 3

/* A database that has not asked for a slot for this long no longer needs one. */
#define SHORTAGE_EXPIRY_MS 200

/*
 * If a session has waited this long for a scheduler or for capture, that process may have one
 * of the slots that are otherwise left free, so that the session does not fail.
 */
#define BORROW_AFTER_MS 1000

/*
 * Is the process a background worker of other software?  Parallel workers do not count, since
 * the slots that are left free are meant for them.
 */
static bool
is_foreign_worker(pid_t pid)
{
	const char *type = pid != 0 ? GetBackgroundWorkerTypeByPid(pid) : NULL;

	return type != NULL && strcmp(type, "parallel worker") != 0 &&
		   strncmp(type, EXTENSION_NAME " ", strlen(EXTENSION_NAME " ")) != 0;
}

void
budget_measure(void)
{
	int taken = 1; /* by the launcher itself */

	for (int i = 0; i < MaxBackends; i++)
		taken += is_foreign_worker(ProcGlobal->allProcs[i].pid);
	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	shared_server()->slots_available = max_worker_processes - taken;
	LWLockRelease(shared_lock());
}

static int
count_served_databases(void)
{
	int count = 0;

	for (const SharedDatabase *entry = NULL; (entry = shared_next_database(entry)) != NULL;)
		count++;
	return count;
}

int
budget_limit(void)
{
	int left_free = count_served_databases() > 1 ? Max(max_worker_processes / FREE_SHARE_DIVISOR, 1) : 0;

	return Max(shared_server()->slots_available - left_free, LEAST_LIMIT);
}

int
budget_cost_of_turn(const SharedDatabase *entry)
{
	return entry->needs_capture ? 2 : 1;
}

static int
count_workers(Oid database)
{
	return process_directory_count(database, ROLE_BIT(ROLE_WORKER) | ROLE_BIT(ROLE_TASK_WORKER));
}

/* Count the schedulers and capture processes that the databases with a turn have yet to start. */
static int
count_promised_slots(void)
{
	int count = 0;

	for (const SharedDatabase *entry = NULL; (entry = shared_next_database(entry)) != NULL;)
		if (entry->has_turn)
			count += Max(budget_cost_of_turn(entry) -
							 process_directory_count(entry->database, ROLE_BIT(ROLE_SCHEDULER) | ROLE_BIT(ROLE_CAPTURE)),
						 0);
	return count;
}

/* Is the database in shortage? */
static bool
lacks_slot(const SharedDatabase *entry, TimestampTz now)
{
	return !TimestampDifferenceExceeds(entry->shortage.asked_at, now, SHORTAGE_EXPIRY_MS);
}

/*
 * Has another database with a turn been in shortage for longer, while it has no more workers
 * than this one?
 */
static bool
another_database_goes_first(const SharedDatabase *own, TimestampTz now)
{
	TimestampTz since = lacks_slot(own, now) ? own->shortage.since : now;

	for (const SharedDatabase *other = NULL; (other = shared_next_database(other)) != NULL;)
		if (other != own && other->has_turn && lacks_slot(other, now) && other->shortage.since < since &&
			count_workers(other->database) <= count_workers(own->database))
			return true;
	return false;
}

/* May the database start a process with this role now? */
static bool
has_room(const SharedDatabase *entry, ProcessRole role, TimestampTz now)
{
	int used = process_directory_count(InvalidOid, ALL_ROLES & ~ROLE_BIT(ROLE_LAUNCHER));

	if (role == ROLE_WORKER || role == ROLE_TASK_WORKER)
		return used + count_promised_slots() < budget_limit() && !another_database_goes_first(entry, now);
	return used < budget_limit() || (shared_database_is_awaited(entry) && lacks_slot(entry, now) &&
									 TimestampDifferenceExceeds(entry->shortage.since, now, BORROW_AFTER_MS));
}

/* Note that the database has asked for a slot in vain.  Returns true if that begins a shortage. */
static bool
note_shortage(SharedDatabase *entry, TimestampTz now)
{
	bool is_new = !lacks_slot(entry, now);

	Assert(LWLockHeldByMeInMode(shared_lock(), LW_EXCLUSIVE));
	if (is_new)
		entry->shortage.since = now;
	entry->shortage.asked_at = now;
	return is_new;
}

bool
budget_reserve(ProcessRole role, Oid database)
{
	TimestampTz now = GetCurrentTimestamp();
	SharedDatabase *entry;
	bool is_reserved;
	bool is_new_shortage = false;

	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	process_directory_forget_ended();
	entry = shared_database(database);
	is_reserved = entry != NULL && has_room(entry, role, now) && process_directory_expect(role, database);
	if (is_reserved)
		entry->shortage.asked_at = 0;
	else if (entry != NULL)
		is_new_shortage = note_shortage(entry, now);
	LWLockRelease(shared_lock());

	if (is_new_shortage)
		process_directory_wake_other_schedulers(database);
	return is_reserved;
}

void
budget_cancel(ProcessRole role, Oid database)
{
	SharedDatabase *entry;

	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	process_directory_unexpect(role, database);
	entry = shared_database(database);
	if (entry != NULL)
		(void) note_shortage(entry, GetCurrentTimestamp());
	LWLockRelease(shared_lock());
}

bool
budget_is_wanted_elsewhere(void)
{
	TimestampTz now = GetCurrentTimestamp();
	bool is_wanted = false;

	LWLockAcquire(shared_lock(), LW_SHARED);
	for (const SharedDatabase *other = NULL; !is_wanted && (other = shared_next_database(other)) != NULL;)
		if (other->database != MyDatabaseId && lacks_slot(other, now))
		{
			int workers = count_workers(other->database);

			/* With a difference of one worker, the slot would only move back and forth. */
			is_wanted = workers == 0 || workers + 1 < count_workers(MyDatabaseId);
		}
	LWLockRelease(shared_lock());
	return is_wanted;
}
