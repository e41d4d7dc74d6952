/*
 * drops.h
 *	  Drop dynamic tables and the extension, and remove the state that they leave behind.
 */
#ifndef DT_COMMANDS_DROPS_H
#define DT_COMMANDS_DROPS_H

#include "nodes/parsenodes.h"

/* Run DROP MATERIALIZED VIEW as the current user. */
extern void drops_drop_table(Oid relid, DropBehavior behavior);

/* Call before any DROP statement.  For DROP EXTENSION, it waits for refreshes and keeps new ones out. */
extern void drops_before_statement(const DropStmt *statement);

/* Call just before any relation is dropped, by whatever statement. */
extern void drops_before_relation(Oid relid);

/*
 * Call the first before any utility statement.  Pass its result to the second if the statement
 * succeeded, and to the third if it failed.
 */
extern int drops_enter_statement(void);
extern void drops_after_statement(int outer_drops);
extern void drops_after_failure(int outer_drops);

/*
 * Call when a foreign server is dropped or altered.  It may be a model, whose former key the
 * scheduler deletes.
 */
extern void drops_note_server(void);

#endif
