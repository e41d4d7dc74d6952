/*
 * options.h
 *	  Turn a materialized view into a dynamic table and back, by its options.
 */
#ifndef DT_COMMANDS_OPTIONS_H
#define DT_COMMANDS_OPTIONS_H

#include "catalog/definition.h"

/* Move the DefElems in the extension's namespace from "options" to the end of "ours". */
extern void options_extract(List **options, List **ours);

/* Append a DefElem that sets an option, or with a NULL value resets it. */
extern List *options_append(List *options, const char *name, const char *value);

/*
 * Parse an option that has two values, in any case.  Returns true for "other", and false for
 * "usual" or NULL.  Any other value raises an error.
 */
extern bool options_parse_either(const char *name, const char *value, const char *usual, const char *other);

/* Apply options to a Definition in memory.  Raises an error for an option that is invalid or given twice. */
extern void options_set(Definition *definition, List *options);

/* Raise the error that these options would raise for a new dynamic table, if any. */
extern void options_validate(List *options);

/*
 * Check that the server and the database are ready for dynamic tables, and wait briefly for the
 * replication slot.  Call this before the transaction writes anything, since the creation of a
 * slot waits for all writing transactions.
 */
extern void options_await_capture(void);

/*
 * Apply options to a materialized view and store them, which may make it a dynamic table or a
 * plain view again.  If it becomes a dynamic table and "load" is set, it is refreshed at once.
 * The caller has called command_target_lock().
 */
extern void options_apply(Oid relid, List *options, bool load);

/* Send a notice for each ancestor that this table's target lag will refresh more often than its own. */
extern void options_notice_faster_ancestors(Oid relid);

#endif
