/*
 * expr_walk.c
 *	  Search and rewrite expressions, going into their subqueries.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "delta/expr_walk.h"

typedef struct ExprSearch
{
	ExprTest test;
	void *arg;
} ExprSearch;

typedef struct ExprRewrite
{
	ExprRule rule;
	void *arg;
	int depth;
} ExprRewrite;

static bool
search_walker(Node *node, ExprSearch *search)
{
	if (node == NULL)
		return false;
	if (search->test(node, search->arg))
		return true;
	if (IsA(node, RangeTblEntry))
		return range_table_entry_walker((RangeTblEntry *) node, search_walker, search,
										QTW_IGNORE_JOINALIASES);
	if (IsA(node, Query))
	{
		Query *query = (Query *) node;

		return search_walker((Node *) query->rtable, search) ||
			   query_tree_walker(query, search_walker, search, QTW_IGNORE_RANGE_TABLE);
	}
	return expression_tree_walker(node, search_walker, search);
}

bool
expr_any(const void *node, ExprTest test, void *arg)
{
	ExprSearch search = {test, arg};

	return search_walker((Node *) node, &search);
}

static bool
has_tag(Node *node, void *tag)
{
	return nodeTag(node) == *(NodeTag *) tag;
}

bool
expr_contains(const void *node, NodeTag tag)
{
	return expr_any(node, has_tag, &tag);
}

static bool
exhausts(Node *node, void *budget)
{
	return --*(int *) budget < 0;
}

bool
expr_is_larger(const void *expr, int nodes)
{
	return expr_any(expr, exhausts, &nodes);
}

static Node *
rewrite_mutator(Node *node, ExprRewrite *rewrite)
{
	Node *replacement;

	if (node == NULL)
		return NULL;
	CHECK_FOR_INTERRUPTS();
	replacement = rewrite->rule(node, rewrite->depth, rewrite->arg);
	if (replacement != NULL)
		return replacement;
	return expr_rewrite_children(node, rewrite->depth, rewrite->rule, rewrite->arg);
}

Node *
expr_rewrite_children(Node *node, int depth, ExprRule rule, void *arg)
{
	ExprRewrite rewrite = {rule, arg, depth + IsA(node, Query)};

	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, rewrite_mutator, &rewrite, 0);
	if (IsA(node, RangeTblEntry))
		return linitial(range_table_mutator(list_make1(node), rewrite_mutator, &rewrite, 0));
	return expression_tree_mutator(node, rewrite_mutator, &rewrite);
}

void *
expr_rewrite(const void *node, ExprRule rule, void *arg)
{
	ExprRewrite rewrite = {rule, arg, 0};

	return rewrite_mutator((Node *) node, &rewrite);
}

char *
expr_text_without(char *tree, const char *field)
{
	size_t length = strlen(field);
	char *to = tree;

	for (const char *from = tree; *from != '\0';)
		if (*from == ' ' && strncmp(from, field, length) == 0)
			from += length + (from[length] == '(' ? strcspn(from + length, ")") + 1 : strspn(from + length, "-0123456789"));
		else
			*to++ = *from++;
	*to = '\0';
	return tree;
}

char *
expr_text_without_positions(char *tree)
{
	return expr_text_without(expr_text_without(expr_text_without(tree, " :location "), " :stmt_location "), " :stmt_len ");
}
