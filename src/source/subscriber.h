/*
 * subscriber.h
 *	  Keep tracking from stopping a subscription that writes a source.
 */
#ifndef DT_SOURCE_SUBSCRIBER_H
#define DT_SOURCE_SUBSCRIBER_H

#include "utils/relcache.h"

/* Why a subscription keeps the table from being tracked, as a phrase; or NULL. */
extern const char *subscriber_obstacle(Relation table);

/*
 * Call before tracking a table.  Raises an error if a subscription is in the
 * way, and keeps any from coming until the transaction ends.
 */
extern void subscriber_check_key(Oid relid);

/* Has this database any table of a subscription? */
extern bool subscriber_is_active(void);

/*
 * Call after a statement that may have made a subscription depend on the
 * identity of a tracked table: this one or its partitions, or with InvalidOid any.
 * Such tables get their own identities back.  Raises an error if a stream reads one.
 */
extern void subscriber_restore_identities(Oid relid);

/* The same for one source, without waiting, unless a stream reads it.  Returns false if the table is in use. */
extern bool subscriber_try_restore_identity(Oid relid);

#endif
