/*
 * subscriber.h
 *	  Keep tracking from stopping a subscription that writes a source.
 */
#ifndef DT_SOURCE_SUBSCRIBER_H
#define DT_SOURCE_SUBSCRIBER_H

#include "utils/relcache.h"

/*
 * Why a subscription keeps the table from being tracked, as a phrase for
 * tracking_obstacle(); or NULL.  It is NULL too while a stream reads the table.
 */
extern const char *subscriber_obstacle(Relation table);

/*
 * Call before giving a table REPLICA IDENTITY FULL.  Raises an error if that would stop a
 * subscription, and keeps any subscription from gaining tables until the transaction ends.
 */
extern void subscriber_check_before_tracking(Oid relid);

/* Does any subscription write a table of this database? */
extern bool subscriber_is_active(void);

/*
 * Call after a statement that may have made a subscription depend on the own identity of a
 * tracked table.  "relid" and its descendants are checked, or all tracked tables for
 * InvalidOid.  Each such table gets its own identity back, with its writers locked out.
 * Raises an error if a stream reads one.
 */
extern void subscriber_restore_identities(Oid relid);

/*
 * Do the same for one table without waiting, and leave it alone if a stream reads it.
 * Returns false if a lock on the table could not be had.
 */
extern bool subscriber_try_restore_identity(Oid relid);

#endif
