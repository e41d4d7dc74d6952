/*
 * identity_dump.h
 *	  Carry the sources' own replica identities through a dump.
 */
#ifndef DT_SOURCE_IDENTITY_DUMP_H
#define DT_SOURCE_IDENTITY_DUMP_H

#include "nodes/pg_list.h"

/* Bring a consumer's label up to date with its offsets, unless that would mean waiting. */
extern void identity_dump_record(Oid consumer);
extern void identity_dump_record_consumers(Oid source);
extern void identity_dump_record_all(void);
extern void identity_dump_erase_all(void);

/* Call after ALTER TABLE ... REPLICA IDENTITY, and after tracking has had its say. */
extern void identity_dump_follow_change(Oid relid, List *ancestors);

/* Call after tables have come under these ancestors, and streams have taken them in. */
extern void identity_dump_follow_attach(List *members, List *ancestors);

extern void identity_dump_register_provider(void);

#endif
