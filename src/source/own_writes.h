/*
 * own_writes.h
 *	  Whether this transaction has written a table since an offset was stored.
 */
#ifndef DT_SOURCE_OWN_WRITES_H
#define DT_SOURCE_OWN_WRITES_H

#include "utils/relcache.h"

#include "changelog/offset.h"

/* Call once, as the library is loaded, so that each transaction starts with nothing noted. */
extern void own_writes_register_callback(void);

/* Call the first for every query and COPY, and the second for every table that is truncated. */
extern void own_writes_note_query(void);
extern void own_writes_note_truncate(void);

/*
 * Has this transaction changed rows of the table that an offset does not cover?
 * The offset may be NULL.  Call it before taking the instant of every offset
 * that is to be stored, or else the next call answers true for that offset.
 */
extern bool own_writes_follow(Relation table, const LogOffset *offset);

#endif
