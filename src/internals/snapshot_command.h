/*
 * snapshot_command.h
 *	  Give a snapshot another command ID, and a statement another snapshot.
 */
#ifndef DT_INTERNALS_SNAPSHOT_COMMAND_H
#define DT_INTERNALS_SNAPSHOT_COMMAND_H

#include "executor/execdesc.h"
#include "utils/snapshot.h"

/*
 * Make a copy of "snapshot" the active snapshot.  Of this transaction's own changes,
 * the copy sees those of the commands before "command".  Undo with PopActiveSnapshot().
 */
extern void snapshot_push_at_command(Snapshot snapshot, CommandId command);

/*
 * Let a statement see what other transactions have committed since it took its snapshot.
 * Call before the executor starts.  This does nothing at REPEATABLE READ and above, or
 * if the statement was given another snapshot than the active one.
 */
extern void snapshot_renew_for_statement(QueryDesc *query);

#endif
