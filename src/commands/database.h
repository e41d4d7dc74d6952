/*
 * database.h
 *	  Stop the extension's processes in a database that a statement needs to have to itself.
 */
#ifndef DT_COMMANDS_DATABASE_H
#define DT_COMMANDS_DATABASE_H

#include "nodes/nodes.h"

/* Call before a utility statement.  It ignores all but CREATE, ALTER and DROP DATABASE. */
extern void database_before_statement(const Node *statement);

#endif
