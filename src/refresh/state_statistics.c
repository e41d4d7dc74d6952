/*
 * state_statistics.c
 *	  Planner statistics of operator state that show none of its values.
 *
 * pg_read_all_data can read pg_statistic, and a store holds rows that row
 * security hides from that role.  So every column of a store has a statistics
 * target of zero, which makes autovacuum and ANALYZE pass it over.  A refresh
 * gathers the statistics instead, and deletes their values before it commits.
 * Lookups by key need only what is left, such as the number of distinct values.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "commands/comment.h"
#include "commands/vacuum.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "internals/column_statistics.h"
#include "refresh/state_statistics.h"

/* The planner assumes this many pages anyway where it has no statistics. */
#define TINY_STORE_PAGES 10

/* This samples 3,000 rows. */
#define ROUGH_TARGET 10

/* Fewer changes than this do not pay for a new sample. */
#define MIN_CHANGES 30000

/* A store's comment has its Extent at the time of its statistics. */
#define EXTENT_FORMAT "analyzed at " INT64_FORMAT " pages and " INT64_FORMAT " changes"

typedef struct Extent
{
	int64 pages;
	int64 changes; /* rows updated or deleted */
} Extent;

/* ANALYZE would call a range type's subtype_diff, a user's code, as the store's owner. */
static bool
may_analyze(Oid type)
{
	Oid base = getBaseType(type);

	return base < FirstNormalObjectId || !(type_is_range(base) || type_is_multirange(base));
}

void
state_statistics_conceal(Oid relid)
{
	/* This waits for an ANALYZE that is under way. */
	LockRelationOid(relid, ShareUpdateExclusiveLock);
	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid)))
		return;
	column_statistics_delete_values(relid);
	column_statistics_set_target(relid, 0, NULL);
}

static Extent
current_extent(Relation store)
{
	const PgStat_StatTabEntry *activity = pgstat_fetch_stat_tabentry(RelationGetRelid(store));

	return (Extent){RelationGetNumberOfBlocks(store), activity != NULL ? activity->tuples_updated + activity->tuples_deleted : 0};
}

/* All zero if the store has no statistics of ours. */
static Extent
analyzed_extent(Oid store)
{
	char *text = GetComment(store, RelationRelationId, 0);
	int64 numbers[2] = {0};

	for (size_t i = 0; text != NULL && i < lengthof(numbers); i++)
		numbers[i] = strtoi64(text + strcspn(text, "0123456789"), &text, 10);
	return (Extent){numbers[0], numbers[1]};
}

/* The count of changes falls if the server's counters are reset. */
static bool
is_outdated(Relation store, Extent now)
{
	Extent then = analyzed_extent(RelationGetRelid(store));

	return now.pages > 2 * then.pages || now.changes < then.changes ||
		   (double) (now.changes - then.changes) > Max(MIN_CHANGES, store->rd_rel->reltuples / 4);
}

void
state_statistics_update(Oid store)
{
	VacuumParams parameters = {.options = VACOPT_ANALYZE, .log_min_duration = -1};
	Relation relation = table_open(store, AccessShareLock);
	Extent now = current_extent(relation);
	bool is_due = now.pages > TINY_STORE_PAGES && is_outdated(relation, now);

	table_close(relation, NoLock);

	/* A refresh does not wait for VACUUM. */
	if (!is_due || !ConditionalLockRelationOid(store, ShareUpdateExclusiveLock))
		return;
	column_statistics_set_target(store, ROUGH_TARGET, may_analyze);
	analyze_rel(store, NULL, &parameters, NIL, true, NULL);
	CreateComments(store, RelationRelationId, 0, psprintf(EXTENT_FORMAT, now.pages, now.changes));
	CommandCounterIncrement();
	state_statistics_conceal(store);
}
