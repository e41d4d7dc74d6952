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
 * Has this transaction changed rows of the table that an offset does not cover?  With NULL
 * for the offset, any change counts.  Call this before taking the instant for an offset
 * that is to be stored: otherwise the next call cannot tell that the new offset covers the
 * earlier writes, and returns true.
 */
extern bool own_writes_since(Relation table, const LogOffset *offset);

#endif
