/*
 * options.h
 *	  Turn a materialized view into a dynamic table and back, by its options.
 */
#ifndef DT_COMMANDS_OPTIONS_H
#define DT_COMMANDS_OPTIONS_H

#include "catalog/definition.h"

/* Move our DefElems from a statement's options to "ours". */
extern void options_extract(List **options, List **ours);

/* Add a DefElem for an option.  One with a NULL value resets it. */
extern List *options_append(List *options, const char *name, const char *value);

extern void options_set(Definition *definition, List *options);

/* Raise an error unless they can define a new dynamic table. */
extern void options_validate(List *options);

/*
 * Check that the server and database are ready, and wait briefly for the
 * replication slot.  Call it before writing anything.
 */
extern void options_await_capture(void);

/* Apply them to a locked materialized view.  A first load is optional. */
extern void options_apply(Oid relid, List *options, bool load);

/* Say which ancestors will be refreshed sooner than their own lags ask. */
extern void options_notice_pulled_ancestors(Oid relid);

#endif
