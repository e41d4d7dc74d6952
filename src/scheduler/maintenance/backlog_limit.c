/*
 * backlog_limit.c
 *	  Keep a dynamic table that is not refreshed from holding the log for ever.
 *
 * A table that is too far behind drops its backlog: its offsets are marked, so
 * that its next refresh rebuilds, and until then they are moved along behind
 * capture.  Its sources stay tracked, so the rebuild need not stop their writers.
 *
 * A backlog can be millions of batches.  What has been weighed is remembered
 * for as long as the offset stays, so each batch is looked at once.
 */
#include "postgres.h"

#include "access/relation.h"
#include "optimizer/plancat.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/status.h"
#include "catalog/locks.h"
#include "changelog/log.h"
#include "util/settings.h"
#include "scheduler/maintenance/backlog_limit.h"
#include "scheduler/transaction.h"

#define SWEEP_INTERVAL_MS 1000
#define TIME_SLICE_MS 5
#define BATCHES_PER_VISIT 256

/* With this many changes, and this share of its sources' rows, a table would recompute anyway. */
#define MANY_CHANGES 100000
#define LARGE_SHARE 0.5

/* Updating every row once logs two copies of the sources, and must not count as too large. */
#define SOURCE_SIZE_FACTOR 2

typedef struct AccountKey
{
	Oid consumer;
	Oid source;
} AccountKey;

typedef struct Account
{
	AccountKey key;
	uint64 sweep; /* the last that saw it */
	int64 from_batch;
	LogSize weight;
} Account;

typedef struct Visit
{
	const GraphNode *node;
	bool has_backlog;
	bool has_more; /* it stopped at a limit */
} Visit;

typedef struct SourceSize
{
	double rows;
	double bytes;
} SourceSize;

static HTAB *accounts;

static struct
{
	uint64 number;
	bool is_under_way;
	int position; /* in the schedule */
	TimestampTz started;
	XLogRecPtr wal_end;
	bool saw_backlog;
} sweep;

static LogSize *
weight_of(Oid consumer, const LogOffset *offset)
{
	AccountKey key = {consumer, offset->source};
	bool found;
	Account *account = hash_search(accounts, &key, HASH_ENTER, &found);

	if (!found || account->from_batch != offset->batch)
		*account = (Account){.key = key, .from_batch = offset->batch};
	account->sweep = sweep.number;
	return &account->weight;
}

static LogSize
weigh_backlog(Visit *visit, List *offsets)
{
	LogSize total = {.oldest = DT_NOEND};
	ListCell *cell;

	foreach(cell, offsets)
	{
		LogSize *weight = weight_of(visit->node->relid, lfirst(cell));

		if (!visit->has_more)
			visit->has_more = !changelog_measure(lfirst(cell), weight, BATCHES_PER_VISIT);
		total.changes += weight->changes;
		total.bytes += weight->bytes;
		if (weight->oldest != 0)
			total.oldest = Min(total.oldest, weight->oldest);
	}
	return total;
}

static void
add_size_of(SourceSize *size, Oid relid, bool counts_rows)
{
	Relation table = try_relation_open(relid, AccessShareLock);
	BlockNumber pages;
	double rows;
	double visible;

	if (table == NULL)
		return;
	estimate_rel_size(table, NULL, &pages, &rows, &visible);
	size->rows += counts_rows ? rows : 0;
	size->bytes += (double) RelationGetNumberOfBlocks(table) * BLCKSZ;
	if (OidIsValid(table->rd_rel->reltoastrelid))
		add_size_of(size, table->rd_rel->reltoastrelid, false);
	relation_close(table, AccessShareLock);
}

/* Against DROP, and against a rewrite of a source, which updates its offsets. */
static bool
try_to_lock_relations(Oid consumer, List *offsets)
{
	ListCell *cell;

	foreach(cell, offsets)
		if (!ConditionalLockRelationOid(((LogOffset *) lfirst(cell))->source, AccessShareLock))
			return false;
	return ConditionalLockRelationOid(consumer, AccessShareLock);
}

/* A table with a long lag is meant to leave changes waiting. */
static bool
is_too_old(const GraphNode *node, TimestampTz oldest)
{
	int64 retention = setting_log_retention * USECS_PER_SEC;

	if (node->suspended_by == NULL && node->effective_lag != NO_LAG)
		retention += node->effective_lag;
	return oldest < GetCurrentTimestamp() - retention;
}

static BacklogDrop
judge(const GraphNode *node, List *offsets, LogSize backlog)
{
	bool is_many = node->definition->mode != REFRESH_INCREMENTAL && backlog.changes >= MANY_CHANGES;
	bool is_large = backlog.bytes > (int64) setting_max_backlog * 1024;
	double changes = (double) backlog.changes;
	SourceSize size = {0};
	ListCell *cell;

	if (is_too_old(node, backlog.oldest))
		return BACKLOG_TOO_OLD;
	if (!(is_many || is_large) || !try_to_lock_relations(node->relid, offsets))
		return BACKLOG_KEPT;
	foreach(cell, offsets)
		add_size_of(&size, ((LogOffset *) lfirst(cell))->source, true);

	/* The estimate goes by size, so it counts the row versions that the changes added. */
	if (is_many && changes >= LARGE_SHARE * (size.rows - changes))
		return BACKLOG_TOO_MANY;
	return is_large && (double) backlog.bytes > SOURCE_SIZE_FACTOR * size.bytes ? BACKLOG_TOO_LARGE : BACKLOG_KEPT;
}

static BacklogDrop
earlier_drop(List *offsets)
{
	ListCell *cell;

	foreach(cell, offsets)
		if (((LogOffset *) lfirst(cell))->dropped != BACKLOG_KEPT)
			return ((LogOffset *) lfirst(cell))->dropped;
	return BACKLOG_KEPT;
}

/* Returns whether any offset moved. */
static bool
move_offsets(Visit *visit, List *offsets, BacklogDrop reason)
{
	const Cut *now = cut_from_snapshot(GetActiveSnapshot(), InvalidXLogRecPtr);
	bool moved = false;
	ListCell *cell;

	foreach(cell, offsets)
	{
		LogOffset *offset = lfirst(cell);
		int64 before = offset->batch;

		if (!visit->has_more)
			visit->has_more = !changelog_skip(offset, now, BATCHES_PER_VISIT);
		if (offset->batch == before)
			continue;
		offset->dropped = reason;
		offset_write(visit->node->relid, offset);
		moved = true;
	}
	return moved;
}

static void
report_drop(Oid relid, BacklogDrop reason, LogSize backlog)
{
	static const char *const details[] = {
		[BACKLOG_TOO_MANY] = "Applying them would cost more than a rebuild.",
		[BACKLOG_TOO_LARGE] = "They took more room than dynamic_tables.max_backlog.",
		[BACKLOG_TOO_OLD] = "They waited for longer than dynamic_tables.log_retention.",
	};

	ereport(LOG,
			(errmsg("dynamic table \"%s\" dropped a backlog of %lld or more changes, and its next refresh will rebuild it",
					get_rel_name(relid), (long long) backlog.changes),
			 errdetail_internal("%s", details[reason])));
}

static BacklogDrop
assess(Visit *visit, List *offsets, LogSize *backlog)
{
	BacklogDrop reason = earlier_drop(offsets);

	visit->has_more = false;
	*backlog = weigh_backlog(visit, offsets);
	visit->has_backlog = backlog->bytes > 0;
	if (!visit->has_backlog)
		return BACKLOG_KEPT;
	return reason != BACKLOG_KEPT ? reason : judge(visit->node, offsets, *backlog);
}

static void
visit_table(void *arg)
{
	Visit *visit = arg;
	Oid relid = visit->node->relid;
	List *offsets = offset_read_all(relid);
	LogSize backlog;
	BacklogDrop reason;
	bool is_news;

	/* The lock would only be in the way of a table that keeps its backlog. */
	if (assess(visit, offsets, &backlog) == BACKLOG_KEPT)
		return;
	visit->has_more = false;
	if (!lock_take(relid, LOCK_TO_REFRESH, LOCK_NO_WAIT) || !try_to_lock_relations(relid, offsets))
		return;

	/* A refresh may have ended just before the locks were taken, or a DROP, whose offsets must not come back. */
	offsets = offset_read_all(relid);
	reason = assess(visit, offsets, &backlog);
	visit->has_more = false;
	is_news = earlier_drop(offsets) == BACKLOG_KEPT;
	if (reason != BACKLOG_KEPT && try_to_lock_relations(relid, offsets) && move_offsets(visit, offsets, reason) && is_news)
		report_drop(relid, reason, backlog);
}

/* A table that keeps a short lag is about to read its changes, however many they are. */
static bool
needs_visit(const ScheduledTable *table, TimestampTz now)
{
	const GraphNode *node = table->node;

	return table->dirty && (node->suspended_by != NULL || node->effective_lag > USECS_PER_MINUTE ||
							table->fresh_at < now - 2 * USECS_PER_MINUTE);
}

/* With no backlog and no WAL written since, there is nothing to find. */
static void
start_sweep(TimestampTz now)
{
	HASHCTL control = {.keysize = sizeof(AccountKey), .entrysize = sizeof(Account)};
	XLogRecPtr wal_end = capture_wal_end();

	if (accounts == NULL)
		accounts = hash_create("backlogs", 16, &control, HASH_ELEM | HASH_BLOBS);
	sweep.started = now;
	sweep.is_under_way = sweep.saw_backlog || wal_end != sweep.wal_end;
	sweep.number++;
	sweep.position = 0;
	sweep.wal_end = wal_end;
	sweep.saw_backlog = false;
}

static void
end_sweep(void)
{
	HASH_SEQ_STATUS scan;

	hash_seq_init(&scan, accounts);
	for (Account *account; (account = hash_seq_search(&scan)) != NULL;)
		if (account->sweep != sweep.number)
			hash_search(accounts, &account->key, HASH_REMOVE, NULL);
	sweep.is_under_way = false;
}

TimestampTz
backlog_limit_work(const Schedule *schedule)
{
	TimestampTz start = GetCurrentTimestamp();

	if (!sweep.is_under_way && TimestampDifferenceExceeds(sweep.started, start, SWEEP_INTERVAL_MS))
		start_sweep(start);
	while (sweep.is_under_way && sweep.position < schedule->count)
	{
		const ScheduledTable *table = &schedule->tables[sweep.position];
		Visit visit = {table->node};

		if (needs_visit(table, start))
		{
			if (TimestampDifferenceExceeds(start, GetCurrentTimestamp(), TIME_SLICE_MS))
				return start;
			if (!scheduler_try_transaction(visit_table, &visit))
				visit = (Visit){.has_backlog = true};
		}
		sweep.saw_backlog |= visit.has_backlog;
		sweep.position += !visit.has_more;
	}
	if (sweep.is_under_way)
		end_sweep();

	/* The scheduler wakes often enough for the next. */
	return DT_NOEND;
}
