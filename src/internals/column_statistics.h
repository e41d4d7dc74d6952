/*
 * column_statistics.h
 *	  Set columns' statistics targets, and take the values out of their statistics.
 */
#ifndef DT_INTERNALS_COLUMN_STATISTICS_H
#define DT_INTERNALS_COLUMN_STATISTICS_H

/*
 * The caller of either function holds ShareUpdateExclusiveLock on the relation, which
 * keeps out ANALYZE.
 */

/*
 * Set the statistics target of each column whose type "is_wanted" accepts, or of all
 * columns if "is_wanted" is NULL.  The next catalog lookup sees the change.
 */
extern void column_statistics_set_target(Oid relid, int16 target, bool (*is_wanted)(Oid type));

/*
 * Remove the statistics that quote values, such as the most common ones and the histogram.
 * The others stay, such as the number of distinct values.
 */
extern void column_statistics_delete_values(Oid relid);

#endif
