/*
 * cost.h
 *	  Estimate from a table's past refreshes whether to run its whole query is cheaper than to
 *	  apply its changes.
 */
#ifndef DT_REFRESH_COST_H
#define DT_REFRESH_COST_H

/* The samples, in microseconds.  Each is 0 until it is measured. */
typedef struct RefreshCosts
{
	double per_row;		  /* for each row of the sources, in the last rebuild */
	double per_change[2]; /* in the last incremental refresh that had many, and the one before */
} RefreshCosts;

/* cost_favours_full() is false for fewer changes than this, so a caller need not estimate the rows then. */
#define COST_MIN_CHANGES 10000

/* "rows" is an estimate from the sources' size. */
extern bool cost_favours_full(const RefreshCosts *costs, int64 changes, double rows);

/* Record a sample, if the refresh was large enough to give one.  Durations are in microseconds. */
extern void cost_note_full(RefreshCosts *costs, int64 duration, double rows);
extern void cost_note_incremental(RefreshCosts *costs, int64 duration, int64 changes);

#endif
