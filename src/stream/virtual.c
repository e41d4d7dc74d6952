/*
 * virtual.c
 *	  Compute the virtual generated columns of a stream on a table.
 *
 * The log has NULL for these columns.  They are computed last, after opposite changes have
 * cancelled, so that an expression cannot fail on a row that was inserted and deleted
 * again within the range.
 */
#include "postgres.h"

#include "access/attmap.h"
#include "access/table.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "rewrite/rewriteManip.h"
#include "utils/rel.h"

#include "compat.h"
#include "stream/virtual.h"

struct VirtualColumns
{
	List *expressions; /* TargetEntries */
	List *states;	   /* an ExprState for each */
	ExprContext *context;
};

List *
virtual_expressions(const Stream *stream)
{
	Relation table = table_open(stream->source, AccessShareLock);
	AttrMap *positions = make_attrmap(RelationGetNumberOfAttributes(table));
	List *expressions = NIL;
	ListCell *cell;

	foreach(cell, stream->columns)
		positions->attnums[lfirst_int(cell) - 1] = (AttrNumber) (foreach_current_index(cell) + 1);
	foreach(cell, stream->columns)
	{
		Node *expression = compat_virtual_expression(table, (AttrNumber) lfirst_int(cell));
		bool has_whole_row;

		if (expression == NULL)
			continue;
		expression = map_variable_attnos(expression, 1, 0, positions, InvalidOid, &has_whole_row);
		expressions = lappend(expressions, makeTargetEntry((Expr *) expression, (AttrNumber) (foreach_current_index(cell) + 1), NULL, false));
	}
	table_close(table, NoLock);
	return expressions;
}

VirtualColumns *
virtual_begin(List *expressions, TupleDesc desc)
{
	VirtualColumns *columns;
	ListCell *cell;

	if (expressions == NIL)
		return NULL;
	columns = palloc(sizeof(VirtualColumns));
	*columns = (VirtualColumns){expressions, NIL, CreateStandaloneExprContext()};
	columns->context->ecxt_scantuple = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	foreach(cell, expressions)
		columns->states = lappend(columns->states, ExecInitExpr(expression_planner(lfirst_node(TargetEntry, cell)->expr), NULL));
	return columns;
}

void
virtual_fill(VirtualColumns *columns, Datum *values, bool *nulls)
{
	TupleTableSlot *slot = ExecClearTuple(columns->context->ecxt_scantuple);
	ListCell *expression;
	ListCell *state;

	ResetExprContext(columns->context);
	memcpy(slot->tts_values, values, slot->tts_tupleDescriptor->natts * sizeof(Datum));
	memcpy(slot->tts_isnull, nulls, slot->tts_tupleDescriptor->natts * sizeof(bool));
	ExecStoreVirtualTuple(slot);
	forboth(expression, columns->expressions, state, columns->states)
	{
		int i = lfirst_node(TargetEntry, expression)->resno - 1;

		values[i] = ExecEvalExprSwitchContext(lfirst(state), columns->context, &nulls[i]);
	}
}
