/*
 * database.h
 *	  Step out of a database that a statement needs to have to itself.
 */
#ifndef DT_COMMANDS_DATABASE_H
#define DT_COMMANDS_DATABASE_H

#include "nodes/nodes.h"

/* Call it before any utility statement; it ignores those that are not such. */
extern void database_make_way(const Node *statement);

#endif
