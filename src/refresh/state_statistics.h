/*
 * state_statistics.h
 *	  Planner statistics of operator state that show none of its values.
 */
#ifndef DT_REFRESH_STATE_STATISTICS_H
#define DT_REFRESH_STATE_STATISTICS_H

/* Delete the values in a relation's statistics, and keep ANALYZE from storing others. */
extern void state_statistics_conceal(Oid relid);

/* Gather a store's statistics if it has changed much since the last time.  Call as the store's owner. */
extern void state_statistics_update(Oid store);

#endif
