/*
 * expr_walk.h
 *	  Search and rewrite expressions, going into their subqueries.
 */
#ifndef DT_DELTA_EXPR_WALK_H
#define DT_DELTA_EXPR_WALK_H

#include "nodes/nodeFuncs.h"

/* Both go into subqueries.  A rule returns NULL to have a node's children tried. */
typedef bool (*ExprTest)(Node *node, void *arg);
typedef Node *(*ExprRule)(Node *node, int depth, void *arg);

extern bool expr_any(const void *node, ExprTest test, void *arg);
extern bool expr_contains(const void *node, NodeTag tag);
extern void *expr_rewrite(const void *node, ExprRule rule, void *arg);
extern Node *expr_rewrite_children(Node *node, int depth, ExprRule rule, void *arg);
extern bool expr_is_larger(const void *expr, int nodes);

#endif
