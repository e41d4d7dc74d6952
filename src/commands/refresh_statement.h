/*
 * refresh_statement.h
 *	  REFRESH MATERIALIZED VIEW on a dynamic table.
 */
#ifndef DT_COMMANDS_REFRESH_STATEMENT_H
#define DT_COMMANDS_REFRESH_STATEMENT_H

#include "nodes/parsenodes.h"

/* Runs in place of PostgreSQL's own code.  "relid" is the dynamic table that the statement names. */
extern void refresh_statement_execute(RefreshMatViewStmt *statement, Oid relid);

#endif
