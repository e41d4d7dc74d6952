/*
 * compare.h
 *	  What a comparison says about the values that it matches.
 *
 * The engine looks at a condition from the side of one operator.  The operand that is
 * computed from that operator's columns is called "inner", and the other operand "outer".
 */
#ifndef DT_DELTA_COMPARE_H
#define DT_DELTA_COMPARE_H

#include "delta/expr.h"

/* A strict binary operator, split into its inner and its outer operand. */
typedef struct SplitComparison
{
	OpExpr *cond;
	Expr *inner;
	Expr *outer;
	bool inner_is_left;
} SplitComparison;

/* What an operator means in a type's default B-tree order.  Callers rely on the order of these values. */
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

/*
 * Fill in *comparison, if the condition is a strict operator of which one operand uses
 * only columns of "inner", and the other only other columns or those of a probe.  Each
 * operand must use at least one column.  Returns false otherwise.
 */
extern bool comparison_split(const void *cond, const Bitmapset *inner, SplitComparison *comparison);

/* Return the same condition with another inner operand. */
extern Expr *comparison_with_inner(const SplitComparison *comparison, const void *inner);

/* Is the operator an equality of any kind, on which a join can hash or merge? */
extern bool comparison_is_equality(const SplitComparison *comparison);

/* What does the operator mean in the order by which "type" is sorted and grouped? */
extern Relationship operator_relationship(Oid opno, Oid type);

/*
 * How does the inner operand stand to the outer one where the condition holds?  An
 * operator that is not immutable gives REL_OTHER.  Those that depend on the time zone are
 * such: two local times can equal one instant.
 */
extern Relationship comparison_relationship(const SplitComparison *comparison);

/* Return those of the "inner" columns that the conditions restrict to one value for each outer row. */
extern Bitmapset *equated_columns(List *conds, const Bitmapset *inner);

/* Does the type have a default equality, so that it can be grouped by? */
extern bool type_has_equality(Oid type);

/* Can a table have a column of this type?  It cannot of a pseudo-type such as record. */
extern bool type_can_be_stored(Oid type);

/* Is it certain that equal values of this column have the same image? */
extern bool equal_means_identical(const OpColumn *column);

/*
 * Are equal values of this column expected to have the same image?  This knows more types
 * than equal_means_identical(), but relies on typmods and on what operator classes
 * declare.
 */
extern bool has_one_variant(const OpColumn *column);

/* Compare two values of one type by the equality that GROUP BY would use. */
extern Expr *expr_equals(const void *left, const void *right);

#endif
