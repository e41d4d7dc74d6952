/*
 * compare.h
 *	  What a comparison says about the values that it matches.
 */
#ifndef DT_DELTA_COMPARE_H
#define DT_DELTA_COMPARE_H

#include "delta/expr.h"

/* A strict operator between an expression of one input and one of the rest. */
typedef struct SplitComparison
{
	OpExpr *cond;
	Expr *inner;
	Expr *outer;
	bool inner_is_left;
} SplitComparison;

typedef enum Relationship
{
	REL_OTHER,
	REL_LESS,
	REL_LESS_EQUAL,
	REL_EQUAL,
	REL_GREATER_EQUAL,
	REL_GREATER,
	REL_UNEQUAL
} Relationship;

extern bool comparison_split(const void *cond, const Bitmapset *inner, SplitComparison *comparison);
extern Expr *comparison_with_inner(const SplitComparison *comparison, const void *inner);
extern bool comparison_is_equality(const SplitComparison *comparison);
extern Relationship operator_relationship(Oid opno, Oid type);
extern Relationship comparison_relationship(const SplitComparison *comparison);
extern Bitmapset *equated_columns(List *conds, const Bitmapset *inner);

extern bool type_has_equality(Oid type);
extern bool type_can_be_stored(Oid type);
extern bool equal_means_identical(const OpColumn *column);
extern bool has_one_variant(const OpColumn *column);
extern Expr *expr_equals(const void *left, const void *right);

#endif
