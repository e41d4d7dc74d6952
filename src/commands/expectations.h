/*
 * expectations.h
 *	  Add and drop expectations, and keep them in step with renamed columns.
 */
#ifndef DT_COMMANDS_EXPECTATIONS_H
#define DT_COMMANDS_EXPECTATIONS_H

#include "nodes/parsenodes.h"

/*
 * Call these around any RENAME, and pass the result of the first to the second.  If a column of a
 * dynamic table is renamed, the first locks the table with command_target_lock().
 */
extern List *expectations_before_rename(const RenameStmt *statement);
extern void expectations_after_rename(List *conditions);

#endif
