/*
 * translate.h
 *	  Translate a query into operators.
 *
 * Translation goes from the outside in.  Before a subquery is translated, its
 * references to the enclosing query have been bound to columns, so a subquery
 * is correlated exactly if it has columns in it.
 *
 * Expressions are carried along as they are, and become a projection only
 * where an operator needs them as columns.  As in PostgreSQL's own plans, they
 * are thus evaluated late, on rows that joins and filters have let through.
 */
#ifndef DT_DELTA_TRANSLATE_H
#define DT_DELTA_TRANSLATE_H

#include "delta/operators/operators.h"

/* What a query, or a part of one, comes to. */
typedef struct Translation
{
	Op *op;
	List *outputs; /* expressions on op's columns */
	List *order;   /* SortKey: the order that it gives its rows, if any */
} Translation;

/* What the Vars of one query level stand for. */
typedef struct QueryScope
{
	DeltaProgram *program;
	Query *query;

	/*
	 * By range table index; NIL until that entry is translated.  Element 0 is
	 * NULL where an outer join padded the entry, and element n is attribute n.
	 */
	List **entries;

	/* Expressions of the query that stand for something else as a whole. */
	List *originals;
	List *replacements;

	List *order; /* of the rows of FROM */
} QueryScope;

/* scope.c */
extern QueryScope *scope_create(DeltaProgram *program, Query *query);
extern void scope_define(QueryScope *scope, int rtindex, Expr *presence, List *outputs);
extern void scope_replace(QueryScope *scope, const void *original, const void *replacement);
extern void *scope_bind(QueryScope *scope, const void *node);
extern bool same_at_depth(const Node *node, int depth, const void *original);

/* query.c */
extern Translation translate_subquery(Op *outer, Query *query);
extern Translation translate_from_subquery(Op *outer, Query *query);
extern Translation translate_query(Op *base, Query *query);
extern bool is_linear(const Query *query);
extern List *sort_keys(DeltaProgram *program, List *clauses, List *targets);
extern void require_default_equality(DeltaProgram *program, const SortGroupClause *clause, const void *expr);
extern Op *expand_set_returning(Op *input, List *targets, List **order);
extern Op *bind_key_targets(Op *input, List *clauses, List *targets, Bitmapset **keys);
extern List *target_exprs(List *targets);

/* leaf.c */
extern bool is_opaque(const void *query);
extern Query *select_all_from(RangeTblEntry *entry);
extern List *columns_like(DeltaProgram *program, List *exprs);
extern Translation translate_table(QueryScope *scope, int rtindex);
extern Translation translate_opaque(Op *outer, Query *query);
extern Query *with_row_numbers(Query *query);
extern bool is_restricting_view(const RangeTblEntry *entry);
extern Translation translate_restricting_view(QueryScope *scope, RangeTblEntry *entry);
extern Translation translate_recursion(DeltaProgram *program, Query *query);

/* cte.c */
extern void expand_ctes(DeltaProgram *program, Query *query);
extern bool is_shared_reference(const Node *node);
extern Translation translate_shared(DeltaProgram *program, const RangeTblEntry *entry);
extern Query *without_shared_references(DeltaProgram *program, const Query *query);
extern void count_translation(DeltaProgram *program);

/* from.c */
typedef struct JoinRemainder
{
	List *inputs;
	List *conds;
} JoinRemainder;

extern Op *translate_from(QueryScope *scope, Node *tree, Op *base);
extern Bitmapset *entries_of(const Node *tree);
extern Op *part_having(Op *op, const Bitmapset *columns, bool whole_components, JoinRemainder *remainder);
extern Op *rejoin(Op *part, const JoinRemainder *remainder);

/* outerjoin.c */
extern Op *translate_outer_join(QueryScope *scope, JoinExpr *join, Op *left);

/*
 * domain.c
 *
 * A correlated query is worked out once for each combination of the outer
 * values that it uses: its domain.  It then joins the outer rows by that.
 */
typedef struct Lifter
{
	Op *outer;
	List *bindings; /* of the domain's columns to expressions on the outer rows */
	bool columns_only;
} Lifter;

typedef struct Domain
{
	Op *op;
	Op *outer;
	JoinCondition on; /* between those two */
} Domain;

extern void *lift_outer_values(Lifter *lifter, const void *node);
extern Domain domain_create(const Lifter *lifter);
extern bool is_self_contained(const Node *node);
extern Node *rewrite_function_arguments(RangeTblFunction *item, int depth, ExprRule rule, void *arg);

/* match.c */
extern Op *join_if_matched(Op *left, Op *right, JoinCondition on);
extern Expr *mark_matched(Op **left, Op *right, JoinCondition on);
extern Op *keep_unmatched(Op *left, Op *right, JoinCondition on);
extern Op *left_outer_join(Op *left, Op *right, JoinCondition on);

/* resolve.c */
extern bool needs_resolving(const void *node);
extern List *resolved_among(List *conds);
extern void *resolve(Op **op, const void *node);
extern void *resolve_all_but_calls(Op **op, const void *node);
extern Op *translate_filter(Op *op, List *conds);

/* hoist.c */
extern void *hoist_calls(Op **op, const void *node);
extern Translation hoist_outputs(Translation translation);
extern List *hoist_from_keys(Op **op, List *targets, bool before_windows);
extern List *calls_last(List *exprs);
extern Expr *sole_call_of(const RangeTblEntry *entry);

/* sublink.c */
extern Expr *translate_sublink(Op **outer, SubLink *link, bool null_is_false);
extern Op *filter_by_sublink(Op *outer, SubLink *link);

/* group.c */
extern Op *translate_grouping(QueryScope *scope, Op *base, Op *input, List **targets);

/* aggregates.c */
extern Translation translate_aggregates(Op *input, const Bitmapset *keys, List *aggregates, List *order,
										Op *even_if_empty);

/* ranking.c */
extern Op *translate_windows(Op *input, const Bitmapset *partition, Query *query, List **targets, List *order);
extern Op *translate_limit(Op *input, const Bitmapset *partition, const Query *query, List *order);

/* setop.c */
extern Op *translate_set_operation(QueryScope *scope, Op *base);
extern Op *union_branch(Translation branch, List *columns, const Bitmapset *partition);

#endif
