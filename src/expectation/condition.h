/*
 * condition.h
 *	  The condition of an expectation: from text to an expression, and back.
 *
 * Callers have become the table's owner, since parsing can run users' code.
 */
#ifndef DT_EXPECTATION_CONDITION_H
#define DT_EXPECTATION_CONDITION_H

#include "nodes/nodes.h"
#include "utils/relcache.h"

/*
 * Under the settings in force.  Raises an error unless it is one Boolean
 * expression that depends on nothing but a row of the table.
 */
extern Node *expectation_parse(Relation table, const char *text);

/* The stored text means the same under any search_path and date style. */
extern char *expectation_to_stored(Oid relid, Node *condition);
extern Node *expectation_from_stored(Relation table, const char *text);

#endif
