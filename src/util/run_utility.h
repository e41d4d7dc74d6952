/*
 * run_utility.h
 *	  Run a utility statement on behalf of an SQL function.
 */
#ifndef DT_UTIL_RUN_UTILITY_H
#define DT_UTIL_RUN_UTILITY_H

#include "nodes/nodes.h"

/*
 * Run a statement as the current user, in the current transaction, and increment the command
 * counter afterwards.  The tree may be changed.  "text" is what hooks and the positions in errors
 * refer to.
 */
extern void run_utility_statement(Node *statement, const char *text);

/*
 * The same for the text of one statement.  It must be of a type that needs no parse analysis
 * before ProcessUtility(), so not CREATE TABLE AS, EXPLAIN, DECLARE or CALL.
 */
extern void run_utility_sql(const char *text);

#endif
