/*
 * publications.h
 *	  Keep tracking from making a publication refuse the writes of a source.
 */
#ifndef DT_SOURCE_PUBLICATIONS_H
#define DT_SOURCE_PUBLICATIONS_H

/* Raises an error if a publication would now break a tracked table's updates. */
extern void publications_check_table(Oid relid);
extern void tracking_check_publications(void);
extern void tracking_check_publications_under(Oid relid);

/* Has this transaction made or altered a publication? */
extern bool tracking_publications_are_uncommitted(void);

extern bool publications_need_full_identity(Oid relid);

#endif
