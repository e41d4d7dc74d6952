/*
 * source_ddl.h
 *	  Follow the statements that change what a source is made of.
 */
#ifndef DT_COMMANDS_SOURCE_DDL_H
#define DT_COMMANDS_SOURCE_DDL_H

#include "nodes/nodes.h"

/*
 * Call these around every utility statement, and pass the result of the first to the second.  That
 * result is a copy of the statement, as execution changes the tree; or NULL if nothing is to be
 * done afterwards.
 */
extern Node *source_ddl_before_statement(Node *statement);
extern void source_ddl_after_statement(const Node *statement);

#endif
