/*
 * accumulator.h
 *	  The running state of one aggregate in one group.
 */
#ifndef DT_DELTA_ACCUMULATOR_H
#define DT_DELTA_ACCUMULATOR_H

#include "lib/stringinfo.h"
#include "utils/sortsupport.h"

#include "delta/operators/operators.h"

typedef struct AccumulatorSpec
{
	AccumulatorKind kind;
	Oid type;
	Oid sort_operator;
	Oid collation;
} AccumulatorSpec;

/* What an accumulator needs to know, whatever the group. */
typedef struct AccumulatorInfo
{
	AccumulatorSpec spec;
	TupleDesc desc; /* of the argument alone */
	PGFunction plus;
	PGFunction minus;
	SortSupportData order;
} AccumulatorInfo;

/* A value, and at least how many rows have its very image. */
typedef struct ExtremeCandidate
{
	Datum value;
	int64 copies;
} ExtremeCandidate;

typedef struct AccumulatorState
{
	int64 count; /* of the values that are not NULL */

	/* A sum: of the finite values, and how many values there are of each class. */
	Datum total;
	List *classes;

	/* An extreme: among the rows from before, and among those just added. */
	ExtremeCandidate old;
	ExtremeCandidate added;
	int64 added_count;
	bool had_old;
} AccumulatorState;

/*
 * A group's memory is the context that is current in accumulator_load(), and is
 * named to accumulator_add(), which may be called in a shorter-lived one.
 */
extern void accumulator_info_init(AccumulatorInfo *info, const AccumulatorSpec *spec);
extern void accumulator_load(const AccumulatorInfo *info, AccumulatorState *state, Datum result, bool isnull, StringInfo aux);
extern void accumulator_add(AccumulatorInfo *info, AccumulatorState *state, Datum value, int64 weight, MemoryContext memory);
extern bool accumulator_finish(AccumulatorInfo *info, AccumulatorState *state, Datum *result, bool *isnull, StringInfo aux);

/* Add all that accumulator_load() put in "part". */
extern void accumulator_merge(AccumulatorInfo *info, AccumulatorState *state, const AccumulatorState *part, MemoryContext memory);

/* For a caller that keeps a sum's total itself.  Returns whether the value belongs in that. */
extern bool accumulator_sums_numerics(const AccumulatorInfo *info);
extern bool accumulator_count_addend(const AccumulatorInfo *info, AccumulatorState *state, Datum value, int64 weight, MemoryContext memory);

/* A value of the argument's type, in a tally. */
extern void accumulator_save_value(const AccumulatorInfo *info, Datum value, StringInfo aux);
extern Datum accumulator_restore_value(StringInfo aux);

#endif
