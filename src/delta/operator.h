/*
 * operator.h
 *	  The interface between the operators of a plan.
 *
 * An operator answers two questions: how did its rows change, and what are
 * its rows now for some keys?  Changes are worked out from the leaves up, so
 * an operator always finds its inputs, and their stores, in their new state.
 *
 * Operators form a graph without cycles.  Making one never alters another.
 */
#ifndef DT_DELTA_OPERATOR_H
#define DT_DELTA_OPERATOR_H

#include "delta/lookup.h"

#define RULE_SOURCE "source"
#define RULE_LINEAR "linear"
#define RULE_BILINEAR "bilinear"
#define RULE_RUNNING "running state"
#define RULE_BY_KEY "by key"
#define RULE_RECOMPUTE "recompute"

typedef struct OpMethods
{
	const char *name;
	const char *rule;

	/*
	 * op->columns has been cut to what is needed.  Drop the work that served
	 * the rest, call op_demand() on each input, and declare any store.
	 */
	void (*prune)(Op *op);

	/*
	 * Current rows: all that match the lookup, and perhaps others, each as
	 * often as it occurs.  With no lookup, all of them.
	 */
	Rel *(*rows)(Op *op, DeltaRun *run, const RowLookup *lookup);

	/*
	 * Changes since the last refresh.  Each is of a row that was or is there,
	 * so that expressions above meet no row that never existed.
	 */
	Rel *(*delta)(Op *op, DeltaRun *run);

	/* The rest are optional. */

	/* Fill the store from the inputs' rows. */
	void (*rebuild)(Op *op, DeltaRun *run);

	/* May its rows have changed although no source has?  Writes nothing. */
	bool (*poll)(Op *op, DeltaRun *run);

	/* The same rows, less those that fail the conditions; or NULL if it cannot do better than a filter. */
	Op *(*push_filter)(Op *op, List *conds);

	/* For explain(): a remark, and the inputs to show if not all. */
	char *(*describe)(const Op *op);
	List *(*shown_inputs)(const Op *op);
} OpMethods;

struct Op
{
	const OpMethods *methods;
	DeltaProgram *program;
	List *inputs;
	Bitmapset *columns;

	/* Sets of columns in which no two rows agree, NULLs aside.  The empty set: one row at most. */
	List *unique_keys;

	/* Has several consumers that must see the same rows, so none may remake it. */
	bool shared;

	/* Gives each combination of a subquery's outer values once. */
	bool is_domain;

	int number; /* from 1 in program->operators; 0 if not there */
	Bitmapset *demanded;

	/* What the rehearsal found that this operator's changes need. */
	List *full_reads;	   /* String */
	List *missing_indexes; /* String */
};

extern void *op_new(DeltaProgram *program, const OpMethods *methods, Size size, List *inputs);
extern void op_demand(Op *input, const Bitmapset *columns);
extern void op_demand_all_inputs(Op *op, const Bitmapset *columns);
extern bool op_is_unique_on(const Op *op, const Bitmapset *columns);
extern List *unique_by_group(const DeltaProgram *program, const Bitmapset *keys);
extern Op *op_share(Op *op);

extern Rel *op_rows(Op *op, DeltaRun *run, const RowLookup *lookup);
extern Rel *op_delta(Op *op, DeltaRun *run);
extern Rel *op_changes(Op *op, DeltaRun *run);

static inline Op *
op_input(const Op *op)
{
	return linitial(op->inputs);
}

extern void operators_prepare(DeltaProgram *program);

#endif
