/*
 * condition.h
 *	  Parse and check the condition of an expectation, and turn it into the text that is stored.
 *
 * Callers have become the table's owner, since parsing can run users' code.
 */
#ifndef DT_EXPECTATION_CONDITION_H
#define DT_EXPECTATION_CONDITION_H

#include "nodes/nodes.h"
#include "utils/relcache.h"

/*
 * Parse a condition as a user wrote it, under the current settings.  Raises an error unless it is
 * one Boolean expression that depends on nothing but a row of the table.
 */
extern Node *expectation_parse(Relation table, const char *text);

/* Write a condition as text that means the same under any search_path and date style, and parse such text. */
extern char *expectation_to_stored(Oid relid, Node *condition);
extern Node *expectation_from_stored(Relation table, const char *text);

#endif
