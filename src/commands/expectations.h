/*
 * expectations.h
 *	  Keep the conditions of expectations in step with their tables' columns.
 */
#ifndef DT_COMMANDS_EXPECTATIONS_H
#define DT_COMMANDS_EXPECTATIONS_H

#include "nodes/parsenodes.h"

/* Call the first before the statement runs, and hand its result to the second after. */
extern List *expectations_before_rename(const RenameStmt *statement);
extern void expectations_after_rename(List *conditions);

#endif
