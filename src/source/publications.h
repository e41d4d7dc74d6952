/*
 * publications.h
 *	  Keep tracking from making a publication refuse the writes of a source.
 */
#ifndef DT_SOURCE_PUBLICATIONS_H
#define DT_SOURCE_PUBLICATIONS_H

/*
 * Raise an error if a publication would make a table's updates and deletes fail under its
 * present replica identity, which is FULL for tracking.  Does nothing if the table is
 * gone.
 */
extern void publications_check_table(Oid relid);

/* Make that check for every tracked table.  Call after a publication was created or altered. */
extern void publications_check_all(void);

/* Make that check for the tracked ones among a table and its descendants.  Does nothing for InvalidOid. */
extern void publications_check_tree(Oid relid);

/* Has this transaction created or altered a publication? */
extern bool publications_are_uncommitted(void);

/*
 * Would a publication make the table's updates or deletes fail under its present replica
 * identity, which is not FULL?  That is so if the table has no identity index, or a row
 * filter reads other columns.
 */
extern bool publications_need_full_identity(Oid relid);

#endif
