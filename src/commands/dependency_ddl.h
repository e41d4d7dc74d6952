/*
 * dependency_ddl.h
 *	  Tell the scheduler of DDL that changes a query's meaning from afar.
 */
#ifndef DT_COMMANDS_DEPENDENCY_DDL_H
#define DT_COMMANDS_DEPENDENCY_DDL_H

#include "nodes/nodes.h"

/* For any utility statement that is about to run.  It takes effect at the commit. */
extern void dependency_ddl_note_statement(const Node *statement);

#endif
