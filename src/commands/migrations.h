/*
 * migrations.h
 *	  Run a statement so that the streams whose rows it changes keep their pending changes.
 */
#ifndef DT_COMMANDS_MIGRATIONS_H
#define DT_COMMANDS_MIGRATIONS_H

#include "commands/utility_call.h"

/*
 * Have "process" run any utility statement.  If the statement may concern a stream, it runs in a
 * subtransaction, and may be rolled back and run again.
 */
extern void migrations_run_statement(UtilityCall *call, void (*process)(UtilityCall *call));

#endif
