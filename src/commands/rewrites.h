/*
 * rewrites.h
 *	  Follow the table rewrites that keep every row, so that they cause no rebuild.
 */
#ifndef DT_COMMANDS_REWRITES_H
#define DT_COMMANDS_REWRITES_H

#include "nodes/nodes.h"

/*
 * Call the first before any utility statement, and pass its result to the second when the
 * statement has ended or failed.
 */
extern bool rewrites_enter_statement(const Node *statement);
extern void rewrites_leave_statement(bool outer);

/* Call after any relation's pg_class row is altered, before the command counter is incremented. */
extern void rewrites_after_alter(Oid relid);

#endif
