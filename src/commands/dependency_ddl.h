/*
 * dependency_ddl.h
 *	  Tell the scheduler of DDL that can change a query's meaning without touching its sources.
 */
#ifndef DT_COMMANDS_DEPENDENCY_DDL_H
#define DT_COMMANDS_DEPENDENCY_DDL_H

#include "nodes/nodes.h"

/* Call before any utility statement.  The scheduler hears of it when the transaction commits. */
extern void dependency_ddl_note_statement(const Node *statement);

#endif
