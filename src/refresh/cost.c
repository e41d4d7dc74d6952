/*
 * cost.c
 *	  Whether recomputing a table is cheaper than applying its changes, going by
 *	  its past refreshes.
 *
 * A recomputation measures nothing of incremental work, so a table that once
 * seemed slow at that could stay FULL for good.  It therefore takes two slow
 * samples in a row, and smaller changes go on giving new ones.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "refresh/cost.h"

/* With fewer changes, a refresh's fixed cost would distort the sample. */
#define SAMPLE_MIN_CHANGES 1000

/* Shares of the rows: below the first no samples are believed, and the second serves until there are any. */
#define LEAST_SHARE 0.02
#define UNMEASURED_SHARE 0.5

/* About what a narrow update takes in memory, and how much dearer it is once changes are sorted on disk. */
#define BYTES_PER_CHANGE 140
#define SPILL_FACTOR 2.5

/* The number of changes in memory that would cost as much. */
static double
effort(int64 changes)
{
	return (double) changes * (changes > (int64) work_mem * 1024 / BYTES_PER_CHANGE ? SPILL_FACTOR : 1);
}

bool
cost_favours_full(const RefreshCosts *costs, int64 changes, double rows)
{
	double per_change = Min(costs->per_change[0], costs->per_change[1]);
	double count = (double) changes;

	if (changes < COST_MIN_CHANGES || count < LEAST_SHARE * rows)
		return false;
	if (per_change > 0 && costs->per_row > 0)
		return per_change * effort(changes) > costs->per_row * rows;

	/* The estimate counts the row versions that the changes added. */
	return changes >= 10 * COST_MIN_CHANGES && count >= UNMEASURED_SHARE * (rows - count);
}

void
cost_note_full(RefreshCosts *costs, int64 duration, double rows)
{
	costs->per_row = rows >= SAMPLE_MIN_CHANGES ? (double) duration / rows : 0;
}

void
cost_note_incremental(RefreshCosts *costs, int64 duration, int64 changes)
{
	if (changes < SAMPLE_MIN_CHANGES)
		return;
	costs->per_change[1] = costs->per_change[0];
	costs->per_change[0] = (double) duration / effort(changes);
}
