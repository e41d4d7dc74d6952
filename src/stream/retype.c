/*
 * retype.c
 *	  Give a stream's columns and saved rows the types that ALTER TABLE gives its table's.
 *
 * A pending row is converted by the same cast or USING expression as the table's rows.  So a
 * copy that gets the same statement, and then the pending changes, equals the table.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "commands/tablecmds.h"
#include "commands/view.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/analyze.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "parser/parse_type.h"
#include "parser/parser.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "delta/expr_walk.h"
#include "internals/view_column.h"
#include "stream/refusal.h"
#include "stream/retype.h"
#include "stream/saved.h"
#include "util/owner.h"

struct Retype
{
	const Stream *stream; /* as it was before the statement */
	Oid table;			  /* the one that the statement names */
	List *positions;	  /* of the stream's columns that get a type, from 1 */
	List *conversions;	  /* TargetEntries whose resno and Vars are such positions */
	const char *obstacle; /* why no row can be converted, as a sentence; or NULL */
	TupleDesc from;
	TupleDesc to;

	/* What convert_row() needs. */
	List *states; /* an ExprState for each conversion */
	ExprContext *context;
};

/* The position in the stream, from 1, of the source's column with this name; or 0. */
static AttrNumber
position_of(const Stream *stream, const char *name)
{
	AttrNumber column = get_attnum(stream->source, name);
	ListCell *cell;

	foreach(cell, stream->columns)
		if (lfirst_int(cell) == column)
			return (AttrNumber) (foreach_current_index(cell) + 1);
	return InvalidAttrNumber;
}

static bool
concerns(const Stream *stream, const AlterTableCmd *command)
{
	return command->subtype == AT_AlterColumnType && position_of(stream, command->name) != InvalidAttrNumber;
}

bool
retype_concerns(const Stream *stream, const AlterTableStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->cmds)
		if (concerns(stream, lfirst(cell)))
			return true;
	return false;
}

/* The log has NULL for a virtual generated column. */
static bool
is_virtual(Oid table, AttrNumber column)
{
	char generated = get_attgenerated(table, column);

	return generated != '\0' && generated != ATTRIBUTE_GENERATED_STORED;
}

/* A column's new value, as ALTER TABLE computes it.  Returns NULL if there is no cast, which the statement will report. */
static Node *
parse_conversion(Relation table, const AlterTableCmd *command)
{
	ColumnDef *definition = copyObject(castNode(ColumnDef, command->def));
	ParseState *state = make_parsestate(NULL);
	ColumnRef *column = makeNode(ColumnRef);
	Node *value;
	Oid type;
	int32 modifier;

	column->fields = list_make1(makeString(command->name));
	addNSItemToQuery(state, addRangeTableEntryForRelation(state, table, AccessShareLock, NULL, false, true), false, true, true);
	value = transformExpr(state, definition->raw_default != NULL ? definition->raw_default : (Node *) column, EXPR_KIND_ALTER_COL_TRANSFORM);
	typenameTypeIdAndMod(NULL, definition->typeName, &type, &modifier);
	value = coerce_to_target_type(state, value, exprType(value), type, modifier, COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
	if (value == NULL)
		return NULL;
	assign_expr_collations(state, value);
	return (Node *) expression_planner((Expr *) value);
}

/* A callback for expr_any() that has a Var of the table refer to the stream's column. */
static bool
refer_to_stream(Node *node, void *arg)
{
	Retype *retype = arg;
	Var *column = (Var *) node;

	if (!IsA(node, Var))
		return false;
	if (column->varattno <= 0 || is_virtual(retype->table, column->varattno))
		return true;
	column->varattno = position_of(retype->stream, get_attname(retype->table, column->varattno, false));
	return column->varattno == InvalidAttrNumber;
}

/* Is the expression just this column, in the type that it has? */
static bool
is_same_value(const Node *value, AttrNumber column)
{
	Oid type = exprType(value);

	while (IsA(value, RelabelType))
		value = (Node *) ((const RelabelType *) value)->arg;
	return IsA(value, Var) && ((const Var *) value)->varattno == column && ((const Var *) value)->vartype == type;
}

static void
add_conversion(Retype *retype, Relation table, const AlterTableCmd *command, AttrNumber position)
{
	AttrNumber column = get_attnum(retype->table, command->name);
	Node *value = column != InvalidAttrNumber ? parse_conversion(table, command) : NULL;

	if (value == NULL || is_same_value(value, column))
		return;
	if (is_virtual(retype->table, column))
		value = (Node *) makeNullConst(exprType(value), exprTypmod(value), exprCollation(value));
	if (contain_volatile_functions(value))
		retype->obstacle = psprintf("The new value of column \"%s\" is volatile, so its pending rows would not get the table's values.", command->name);
	else if (expr_any(value, refer_to_stream, retype))
		retype->obstacle = psprintf("The new value of column \"%s\" is computed from a column that its pending rows lack.", command->name);
	retype->conversions = lappend(retype->conversions, makeTargetEntry((Expr *) value, position, NULL, false));
}

/* Refuse what PostgreSQL refuses for a table's column. */
static void
check_unused(const Stream *stream, AttrNumber position)
{
	const char *user = view_column_user(stream->relid, position);

	if (user != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot alter type of column \"%s\" of stream \"%s\"", get_attname(stream->relid, position, false),
						get_rel_name(stream->relid)),
				 errdetail("%s depends on it.", user),
				 errhint("Drop that object, alter the column and create the object again. The stream keeps its changes.")));
	find_composite_type_dependencies(get_rel_type_id(stream->relid), NULL, get_rel_name(stream->relid));
}

Retype *
retype_begin(const Stream *stream, Oid table, const AlterTableStmt *statement)
{
	Retype *retype = palloc0(sizeof(Retype));
	Relation relation = table_open(table, NoLock);
	ListCell *cell;

	*retype = (Retype){stream, table, .from = ExecCleanTypeFromTL(stream->select->targetList)};
	foreach(cell, statement->cmds)
	{
		const AlterTableCmd *command = lfirst(cell);
		AttrNumber position;

		if (!concerns(stream, command))
			continue;
		position = position_of(stream, command->name);
		check_unused(stream, position);
		add_conversion(retype, relation, command, position);
		view_column_release(stream->relid, stream->source, get_attnum(stream->source, command->name));
		retype->positions = lappend_int(retype->positions, position);
	}
	table_close(relation, NoLock);
	return retype;
}

bool
retype_keeps_values(const Retype *retype)
{
	return retype->conversions == NIL;
}

/*
 * Give the stream's view its query anew.  The text is made from the catalogs and has no user's
 * code, and neither the statement's role nor the owner need be able to look up all its names.
 */
static void
store_query(const Stream *stream)
{
	SavedIdentity caller = owner_enter(BOOTSTRAP_SUPERUSERID, NIL);
	const char *text = declaration_query(stream);
	Query *query = parse_analyze_fixedparams(linitial(raw_parser(text, RAW_PARSE_DEFAULT)), text, NULL, 0, NULL);
	ListCell *cell;

	/* Either the source's columns or the stream's may have been renamed. */
	foreach(cell, query->targetList)
		lfirst_node(TargetEntry, cell)->resname = get_attname(stream->relid, lfirst_node(TargetEntry, cell)->resno, false);
	StoreViewQuery(stream->relid, query, true);
	CommandCounterIncrement();
	owner_leave(caller);
}

void
retype_columns(Retype *retype)
{
	const Stream *stream = retype->stream;
	ListCell *cell;

	foreach(cell, retype->positions)
		view_column_copy_type(stream->relid, (AttrNumber) lfirst_int(cell), stream->source,
							  (AttrNumber) list_nth_int(stream->columns, lfirst_int(cell) - 1));
	store_query(stream);
	retype->to = ExecCleanTypeFromTL(declaration_read(stream->relid)->select->targetList);

	/* An event trigger could have changed what the statement's names mean. */
	for (int position = 1; position <= retype->to->natts; position++)
	{
		Oid type = TupleDescAttr(retype->from, position - 1)->atttypid;

		foreach(cell, retype->conversions)
			if (lfirst_node(TargetEntry, cell)->resno == position)
				type = exprType((Node *) lfirst_node(TargetEntry, cell)->expr);
		if (type != TupleDescAttr(retype->to, position - 1)->atttypid)
			elog(ERROR, "column %d of stream %u has an unexpected type", position, stream->relid);
	}
}

/* A RowConverter.  The new values are in the current memory context. */
static void
convert_row(const Datum *old_values, const bool *old_nulls, Datum *values, bool *nulls, void *arg)
{
	const Retype *retype = arg;
	TupleTableSlot *slot = retype->context->ecxt_scantuple;
	ListCell *conversion;
	ListCell *state;

	if (retype->obstacle != NULL)
		refusal_report(retype->stream->relid, retype->obstacle, HINT_CONSUME_FIRST);
	ExecClearTuple(slot);
	for (int i = 0; i < retype->from->natts; i++)
	{
		values[i] = slot->tts_values[i] = old_values[i];
		nulls[i] = slot->tts_isnull[i] = old_nulls[i];
	}
	ExecStoreVirtualTuple(slot);
	forboth(conversion, retype->conversions, state, retype->states)
	{
		int i = lfirst_node(TargetEntry, conversion)->resno - 1;

		values[i] = ExecEvalExpr(lfirst(state), retype->context, &nulls[i]);

		/* A cast of an array, for one, may give an expanded object, which cannot be stored as it is. */
		if (!nulls[i] && TupleDescAttr(retype->to, i)->attlen == -1)
			values[i] = PointerGetDatum(PG_DETOAST_DATUM(values[i]));
	}
}

static void
begin_converting(Retype *retype)
{
	ListCell *cell;

	retype->states = NIL;
	foreach(cell, retype->obstacle == NULL ? retype->conversions : NIL)
		retype->states = lappend(retype->states, ExecInitExpr(lfirst_node(TargetEntry, cell)->expr, NULL));
	retype->context = CreateStandaloneExprContext();
	retype->context->ecxt_scantuple = MakeSingleTupleTableSlot(retype->from, &TTSOpsVirtual);
}

static void
end_converting(Retype *retype)
{
	ExecDropSingleTupleTableSlot(retype->context->ecxt_scantuple);
	FreeExprContext(retype->context, true);
}

void
retype_saved_rows(Retype *retype)
{
	begin_converting(retype);
	saved_rewrite(retype->stream->relid, retype->from, retype->to, convert_row, retype);
	end_converting(retype);
}

RowSet *
retype_rows(Retype *retype, RowSet *rows)
{
	MemoryContext row_context = AllocSetContextCreate(CurrentMemoryContext, "converted row", ALLOCSET_DEFAULT_SIZES);
	RowSet *converted = rowset_create(retype->to);
	Datum *values = palloc(retype->to->natts * sizeof(Datum));
	bool *nulls = palloc(retype->to->natts * sizeof(bool));

	begin_converting(retype);
	for (rowset_rewind(rows); rowset_next(rows);)
	{
		MemoryContext caller = MemoryContextSwitchTo(row_context);

		convert_row(rows->values, rows->nulls, values, nulls, retype);
		MemoryContextSwitchTo(caller);
		rowset_add(converted, values, nulls, rows->weight);
		MemoryContextReset(row_context);
		CHECK_FOR_INTERRUPTS();
	}
	end_converting(retype);
	MemoryContextDelete(row_context);
	rowset_free(rows);
	return converted;
}
