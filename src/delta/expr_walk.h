/*
 * expr_walk.h
 *	  Search and rewrite expressions, going into their subqueries.
 *
 * These functions accept an expression, a Query, a range table entry, a List of those, or
 * NULL.
 */
#ifndef DT_DELTA_EXPR_WALK_H
#define DT_DELTA_EXPR_WALK_H

#include "nodes/nodeFuncs.h"

/* Called for each node, before its children.  Returning true ends the search. */
typedef bool (*ExprTest)(Node *node, void *arg);

/*
 * Returns the replacement of a node, which is not searched further, or NULL to have the
 * node copied and its children tried.  "depth" is the number of Query nodes that were
 * entered on the way to the node.
 */
typedef Node *(*ExprRule)(Node *node, int depth, void *arg);

/*
 * Does the test hold for any node?  With a test that always returns false, this visits
 * every node.  It skips the alias lists of joins.
 */
extern bool expr_any(const void *node, ExprTest test, void *arg);

/* Is there a node with this tag? */
extern bool expr_contains(const void *node, NodeTag tag);

/* Return a copy of the tree with the rule applied, from the top down. */
extern void *expr_rewrite(const void *node, ExprRule rule, void *arg);

/* For use inside a rule: copy the node itself, and apply the rule to what is below it. */
extern Node *expr_rewrite_children(Node *node, int depth, ExprRule rule, void *arg);

/* Does the expression have more than so many nodes? */
extern bool expr_is_larger(const void *expr, int nodes);

/*
 * Remove from the result of nodeToString(), in place, a field such as " :location " with its value,
 * which is a number or a set.  The second function removes all positions in the statement's text.
 */
extern char *expr_text_without(char *tree, const char *field);
extern char *expr_text_without_positions(char *tree);

#endif
