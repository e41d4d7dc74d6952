/*
 * outline.c
 *	  Digest a query so that a dump and pg_upgrade leave the digest as it is.
 *
 * An outline is a chained hash of the query's columns, constants, operators, functions,
 * connectives and joins, in their order.  It has no OID and no number of a table's column.
 * It leaves out casts and the nesting of AND in AND or of OR in OR, which a dump spells anew.
 *
 * Outlines are stored and dumped, so what is hashed must not change between versions.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "stream/outline.h"

typedef struct Outline
{
	uint64 hash;
	List *queries;	 /* the Query nodes around the present node, innermost first */
	List *functions; /* OIDs of the functions whose bodies are around it */
} Outline;

static bool add_node(Node *node, Outline *outline);

static void
add_word(Outline *outline, const char *word)
{
	if (word != NULL)
		outline->hash = hash_bytes_extended((const unsigned char *) word, (int) strlen(word) + 1, outline->hash);
}

static void
add_number(Outline *outline, const char *kind, int64 number)
{
	add_word(outline, psprintf("%s " INT64_FORMAT, kind, number));
}

/* The text of a constant, if its type has one that is the same under all settings; or NULL. */
static char *
constant_text(const Const *constant)
{
	Oid element = get_element_type(constant->consttype);
	Oid output;
	bool is_varlena;

	switch (OidIsValid(element) ? element : constant->consttype)
	{
		case BOOLOID:
		case BPCHAROID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case JSONBOID:
		case NUMERICOID:
		case TEXTOID:
		case UUIDOID:
		case VARCHAROID:
			getTypeOutputInfo(constant->consttype, &output, &is_varlena);
			return OidOutputFunctionCall(output, constant->constvalue);
		default:
			return NULL;
	}
}

static void
add_constant(Outline *outline, const Const *constant)
{
	Oid type = constant->consttype;

	if (constant->constisnull)
		return;
	if (type == DATEOID)
		add_number(outline, "days", DatumGetInt32(constant->constvalue));
	else if (type == TIMEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID)
		add_number(outline, "microseconds", DatumGetInt64(constant->constvalue));
	else if (type == INTERVALOID)
	{
		const Interval *interval = DatumGetIntervalP(constant->constvalue);

		add_number(outline, psprintf("interval %d %d", interval->month, interval->day), interval->time);
	}
	else
		add_word(outline, constant_text(constant));
}

/* The place of a range table entry in its FROM clause.  Before PostgreSQL 16, a view has two more entries, for OLD and NEW. */
static int
rank_of(const Query *query, int index)
{
	int rank = 0;

	for (int i = 1; i < index; i++)
		rank += rt_fetch(i, query->rtable)->inFromCl;
	return rank;
}

/* A table's column counts by its name.  In a function's body it does not, since no hook would follow a rename. */
static void
add_column(Outline *outline, const Var *column)
{
	List *queries = outline->queries;
	const Query *query;
	const RangeTblEntry *entry;

	if (column->varattno <= 0 || (int) column->varlevelsup >= list_length(queries))
		return;
	query = list_nth(queries, (int) column->varlevelsup);
	entry = rt_fetch(column->varno, query->rtable);
	if (entry->rtekind == RTE_JOIN)
	{
		outline->queries = list_copy_tail(queries, (int) column->varlevelsup);
		(void) add_node(list_nth(entry->joinaliasvars, column->varattno - 1), outline);
		outline->queries = queries;
	}
	else if (outline->functions != NIL)
		return;
	else if (entry->rtekind == RTE_RELATION)
		add_number(outline, get_attname(entry->relid, column->varattno, false), rank_of(query, column->varno));
	else if (entry->rtekind == RTE_SUBQUERY || entry->rtekind == RTE_CTE)
		add_number(outline, psprintf("%d", column->varattno), rank_of(query, column->varno));
}

/* Add a built-in function's name, or a user's function's body.  An extension may change its own with the server. */
static void
add_function(Outline *outline, Oid function)
{
	Outline inner = {outline->hash, NIL, lappend_oid(list_copy(outline->functions), function)};
	HeapTuple row = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	Datum body;
	bool isnull;

	if (function < FirstNormalObjectId)
		add_word(outline, get_func_name(function));
	if (function < FirstNormalObjectId || !HeapTupleIsValid(row) || list_member_oid(outline->functions, function) ||
		OidIsValid(getExtensionOfObject(ProcedureRelationId, function)))
		return;
	body = SysCacheGetAttr(PROCOID, row, Anum_pg_proc_prosqlbody, &isnull);
	if (isnull)
		add_word(&inner, TextDatumGetCString(SysCacheGetAttr(PROCOID, row, Anum_pg_proc_prosrc, &isnull)));
	else
		(void) add_node(stringToNode(TextDatumGetCString(body)), &inner);
	outline->hash = inner.hash;
}

static void
add_call(Outline *outline, const FuncExpr *call)
{
	const char *name = call->funcid < FirstNormalObjectId ? get_func_name(call->funcid) : "";
	List *arguments = call->args;

	if (call->funcformat == COERCE_EXPLICIT_CAST || call->funcformat == COERCE_IMPLICIT_CAST)
	{
		(void) add_node(linitial(arguments), outline);
		return;
	}
	add_function(outline, call->funcid);

	/* The field of EXTRACT is dumped as a word, which is then read in lower case. */
	if (strcmp(name, "extract") == 0 && IsA(linitial(arguments), Const) && !linitial_node(Const, arguments)->constisnull)
	{
		const char *field = TextDatumGetCString(linitial_node(Const, arguments)->constvalue);

		add_word(outline, asc_tolower(field, strlen(field)));
		arguments = list_copy_tail(arguments, 1);
	}
	(void) add_node((Node *) arguments, outline);
	add_word(outline, ")");
}

static void
add_operands(Outline *outline, const BoolExpr *connective)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, connective->args)
		if (IsA(lfirst(cell), BoolExpr) && ((BoolExpr *) lfirst(cell))->boolop == connective->boolop && connective->boolop != NOT_EXPR)
			add_operands(outline, lfirst(cell));
		else
			(void) add_node(lfirst(cell), outline);
}

/* The word for a node that has only its children to add besides; or NULL.  The values of PostgreSQL's enums may change. */
static const char *
word_of(const Node *node)
{
	switch (nodeTag(node))
	{
		case T_OpExpr:
			return get_opname(((const OpExpr *) node)->opno);
		case T_ScalarArrayOpExpr:
			return psprintf("%s %s", get_opname(((const ScalarArrayOpExpr *) node)->opno), ((const ScalarArrayOpExpr *) node)->useOr ? "any" : "all");
		case T_DistinctExpr:
			return "distinct";
		case T_NullIfExpr:
			return "nullif";
		case T_CoalesceExpr:
			return "coalesce";
		case T_MinMaxExpr:
			return ((const MinMaxExpr *) node)->op == IS_GREATEST ? "greatest" : "least";
		case T_NullTest:
			return ((const NullTest *) node)->nulltesttype == IS_NULL ? "null" : "not null";
		case T_JoinExpr:
			return ((const JoinExpr *) node)->jointype == JOIN_INNER ? "join" : ((const JoinExpr *) node)->jointype == JOIN_LEFT ? "left join"
																																 : "other join";
		default:
			return NULL;
	}
}

/* A tree walker. */
static bool
add_node(Node *node, Outline *outline)
{
	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Query:
			outline->queries = lcons(node, outline->queries);
			(void) query_tree_walker((Query *) node, add_node, outline, QTW_IGNORE_JOINALIASES);
			outline->queries = list_delete_first(outline->queries);
			return false;
		case T_Var:
			add_column(outline, (Var *) node);
			return false;
		case T_Const:
			add_constant(outline, (Const *) node);
			return false;
		case T_Param:
			add_number(outline, "parameter", ((Param *) node)->paramid);
			return false;
		case T_FuncExpr:
			add_call(outline, (FuncExpr *) node);
			return false;
		case T_BoolExpr:
			add_word(outline, is_andclause(node) ? "and" : is_orclause(node) ? "or"
																			 : "not");
			add_operands(outline, (BoolExpr *) node);
			add_word(outline, ")");
			return false;
		default:
			add_word(outline, word_of(node));
			return expression_tree_walker(node, add_node, outline);
	}
}

uint64
outline_of_query(Query *query)
{
	Outline outline = {0};

	(void) add_node((Node *) query, &outline);
	return outline.hash;
}

uint64
outline_of_functions(List *functions)
{
	uint64 sum = 0;
	ListCell *cell;

	foreach(cell, functions)
	{
		Outline outline = {0};

		add_function(&outline, lfirst_oid(cell));
		sum += outline.hash;
	}
	return sum;
}
