/*
 * identity_dump.h
 *	  Carry the sources' own replica identities through a dump.
 */
#ifndef DT_SOURCE_IDENTITY_DUMP_H
#define DT_SOURCE_IDENTITY_DUMP_H

#include "nodes/pg_list.h"

/*
 * Bring a consumer's label up to date with its offsets.  Does nothing if that would mean
 * waiting for a lock; the scheduler makes up for it later.
 */
extern void identity_dump_record(Oid consumer);

/* Do that for each consumer of a source, or for none if "source" is InvalidOid. */
extern void identity_dump_record_consumers(Oid source);

/* Do that for every relation that has offsets or a label. */
extern void identity_dump_record_all(void);

/* Remove all the labels, as the extension is dropped. */
extern void identity_dump_erase_all(void);

/*
 * Call after ALTER TABLE ... REPLICA IDENTITY, and after replica_identity_after_alter().
 * "ancestors" are the tables above the altered one.
 */
extern void identity_dump_follow_change(Oid relid, List *ancestors);

/*
 * Call after "partitions" have been attached under "ancestors", and streams have got their
 * offsets for them.
 */
extern void identity_dump_follow_attach(List *partitions, List *ancestors);

/* Register the label's provider, as the library is loaded. */
extern void identity_dump_register_provider(void);

#endif
