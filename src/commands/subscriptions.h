/*
 * subscriptions.h
 *	  Follow the statements that can make a subscription depend on a source's key.
 */
#ifndef DT_COMMANDS_SUBSCRIPTIONS_H
#define DT_COMMANDS_SUBSCRIPTIONS_H

#include "nodes/nodes.h"

/*
 * Call these around every utility statement, and pass the result of the first to the second.  That
 * result is a copy of the statement, as execution changes the tree; or NULL if it cannot concern a
 * subscription.
 */
extern const Node *subscriptions_before_statement(const Node *statement);
extern void subscriptions_after_statement(const Node *followed);

#endif
