/*
 * update.h
 *	  Take up work again after ALTER EXTENSION UPDATE.
 */
#ifndef DT_COMMANDS_UPDATE_H
#define DT_COMMANDS_UPDATE_H

#include "nodes/parsenodes.h"

/* Before a statement: would it update the extension from another version than the library's? */
extern bool update_is_pending(const AlterExtensionStmt *statement);

/* After such a statement. */
extern void update_finish(void);

#endif
