/*
 * column.h
 *	  The columns of operators, and sets of them.
 */
#ifndef DT_DELTA_COLUMN_H
#define DT_DELTA_COLUMN_H

#include "delta/expr_walk.h"
#include "delta/program.h"

typedef Param OpColumn;

typedef struct SortKey
{
	Expr *expr;
	bool descending;
	bool nulls_first;
} SortKey;

/* NOLINTBEGIN(bugprone-macro-parentheses): "id" is being declared */
#define foreach_column(id, set) \
	for (int id = bms_next_member(set, -1); (id) >= 0; (id) = bms_next_member(set, id))
/* NOLINTEND(bugprone-macro-parentheses) */

extern Param *param_new(ParamKind kind, int id, Oid type, int32 typmod, Oid collation);
extern OpColumn *column_new(DeltaProgram *program, Oid type, int32 typmod, Oid collation);
extern OpColumn *column_like(DeltaProgram *program, const void *expr);
extern OpColumn *column_get(const DeltaProgram *program, int id);
extern TupleDesc columns_desc(const DeltaProgram *program, const Bitmapset *columns);
extern bool is_column(const void *node);
extern Bitmapset *columns_of(const void *node);
extern Bitmapset *probe_columns_of(const void *node);
extern bool uses_only(const void *node, const Bitmapset *columns);
extern Bitmapset *sort_columns(List *order);
extern Bitmapset *independent_columns(const DeltaProgram *program, const Bitmapset *columns);
extern int *column_positions(const Bitmapset *columns, const Bitmapset *among);

#endif
