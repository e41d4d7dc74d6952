/*
 * operators.h
 *	  Constructors of the operators.  Each may return a simpler equivalent.
 */
#ifndef DT_DELTA_OPERATORS_H
#define DT_DELTA_OPERATORS_H

#include "delta/operator.h"

/* scan.c */
extern Op *make_scan(DeltaProgram *program, Oid relid, bool inherit, List *columns);
extern Op *make_unit(DeltaProgram *program);
extern bool op_is_scan(const Op *op);
extern bool op_is_unit(const Op *op);
extern void scan_add_source(const Op *op, List **sources);

/* recompute.c */
extern Op *make_recompute(DeltaProgram *program, Query *query, List *columns, const char *reason, bool polled);
extern Op *make_clock(DeltaProgram *program, Expr *expr, OpColumn **column);
extern const char *recompute_reason(const Op *op);
extern Query *recompute_query(const Op *op);
extern const char *recompute_cost(const Op *op);
extern bool recompute_is_polled(const Op *op);
extern bool op_is_clock(const Op *op);
extern Rel *clock_peek(Op *op, DeltaRun *run);
extern void clock_leave_polling_to_consumer(Op *op);

/* filter.c */
extern Op *make_filter(Op *input, List *conds);
extern Op *make_plain_filter(Op *input, List *conds);

/* project.c */
extern Op *make_project(Op *input, List *bindings, const Bitmapset *kept);
extern Op *make_extension(Op *input, List *bindings);
extern Op *make_padding(Op *input, const Bitmapset *columns);
extern bool op_only_renames(const Op *op);

/* call.c */
extern Op *make_call(Op *input, Oid function, List *arguments, OpColumn *result);

/* union.c */
extern Op *make_union(List *inputs);

/* expand.c */
extern Op *make_expand(Op *input, Query *query, List *columns);
extern Op *make_outer_expand(Op *input, Query *query, List *columns, List *conds);

/*
 * join.c
 *
 * A hint binds a column of the right side to an expression on the left, which
 * is equal to it, or NULL like it, wherever the conditions hold.
 */
typedef struct JoinCondition
{
	List *conds;
	List *hints; /* Binding */
} JoinCondition;

extern Bitmapset *join_condition_columns(JoinCondition on);
extern Op *make_join(List *inputs, List *conds);
extern Op *make_pair_join(Op *left, Op *right, JoinCondition on);
extern Op *make_inner_join(Op *left, Op *right, JoinCondition on);
extern Op *join_split(Op *op, const Bitmapset *columns, bool whole_components, List **rest, List **conds);

/* leftjoin.c */
extern Op *make_left_join(Op *left, Op *right, JoinCondition on, Op *matches, JoinCondition matches_on);

/* threshold.c */
extern Op *make_threshold(Op *input, Op *bound, const SplitComparison *comparison);

/* aggregate.c */
typedef enum AccumulatorKind
{
	ACCUMULATE_COUNT, /* of the values that are not NULL */
	ACCUMULATE_SUM,	  /* of bigint, numeric, money or interval */
	ACCUMULATE_FIRST, /* in the order of an operator */
	ACCUMULATE_ANY	  /* some value that is not NULL */
} AccumulatorKind;

typedef struct Accumulator
{
	AccumulatorKind kind;
	OpColumn *argument;
	OpColumn *result;
	OpColumn *summary; /* see summary.h */
	Oid sort_operator;
} Accumulator;

extern Accumulator *accumulator_new(DeltaProgram *program, AccumulatorKind kind, OpColumn *argument,
									Oid sort_operator);
extern Op *make_aggregate(Op *input, const Bitmapset *keys, List *accumulators);
extern Op *make_key_set(Op *input, const Bitmapset *keys, List *accumulators);

/* keyed_aggregate.c */
extern Op *make_keyed_aggregate(Op *input, const Bitmapset *keys, List *aggregates);

/* window.c */
typedef struct WindowCall
{
	OpColumn *result;
	WindowFunc *function;
	List *order; /* SortKey */
	int frame_options;
	Node *start_offset;
	Node *end_offset;
} WindowCall;

extern Op *make_window(Op *input, const Bitmapset *keys, List *windows, List *input_order);

/* topn.c */
typedef enum Ranking
{
	RANK_ROW_NUMBER,
	RANK_WITH_TIES,
	RANK_DENSE
} Ranking;

extern Op *make_top_n(Op *input, const Bitmapset *keys, List *order, int64 count, Ranking ranking);

#endif
