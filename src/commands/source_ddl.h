/*
 * source_ddl.h
 *	  Follow the statements that change what a source is made of.
 */
#ifndef DT_COMMANDS_SOURCE_DDL_H
#define DT_COMMANDS_SOURCE_DDL_H

#include "nodes/nodes.h"

/* Returns what to pass to the second once the statement has run. */
extern Node *source_ddl_before_statement(Node *statement);
extern void source_ddl_after_statement(const Node *statement);

#endif
