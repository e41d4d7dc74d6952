/*
 * source.c
 *	  The tables that a query reads, and which of their columns.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "delta/expr.h"
#include "delta/source.h"

typedef struct SourceSearch
{
	DeltaProgram *program;
	List **sources;
	bool untracked;
} SourceSearch;

bool
is_table_reference(const Node *node)
{
	const RangeTblEntry *entry = (const RangeTblEntry *) node;

	return IsA(node, RangeTblEntry) && entry->rtekind == RTE_RELATION && entry->inFromCl &&
		   entry->relkind != RELKIND_VIEW;
}

int
source_index(List *sources, Oid relid, bool inherit)
{
	ListCell *cell;

	foreach(cell, sources)
	{
		DeltaSource *source = lfirst(cell);

		if (source->relid == relid && source->inherit == inherit)
			return foreach_current_index(cell);
	}
	return -1;
}

void
source_add(List **sources, Oid relid, bool inherit, const Bitmapset *attnos)
{
	int index = source_index(*sources, relid, inherit);
	DeltaSource *source = index >= 0 ? list_nth(*sources, index) : palloc0(sizeof(DeltaSource));

	source->relid = relid;
	source->inherit = inherit;
	source->columns = bms_add_members(source->columns, attnos);
	if (index < 0)
		*sources = lappend(*sources, source);
}

/* The attribute numbers of the stored columns that a query reads through one range table entry. */
static Bitmapset *
columns_read(Query *query, RangeTblEntry *entry)
{
	const Bitmapset *selected = compat_selected_columns(query, entry);
	Relation table = table_open(entry->relid, AccessShareLock);
	TupleDesc desc = RelationGetDescr(table);
	bool whole_row = bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, selected);
	Bitmapset *attnos = NULL;

	/* A virtual column is computed from others, which the query need not name. */
	for (int i = 0; i < desc->natts; i++)
		whole_row |= compat_is_virtual(TupleDescAttr(desc, i));
	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped && !compat_is_virtual(TupleDescAttr(desc, i)) &&
			(whole_row || bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, selected)))
			attnos = bms_add_member(attnos, i + 1);
	table_close(table, NoLock);
	return attnos;
}

static bool
add_tables_of(Node *node, void *arg)
{
	SourceSearch *search = arg;
	DeltaProgram *program = search->program;
	ListCell *cell;

	foreach(cell, IsA(node, Query) ? ((Query *) node)->rtable : NIL)
	{
		RangeTblEntry *entry = lfirst(cell);

		if (!is_table_reference((Node *) entry))
			continue;
		if (program->untracked_reason(program->untracked_arg, entry->relid, entry->inh) != NULL)
			search->untracked = true;
		else
			source_add(search->sources, entry->relid, entry->inh, columns_read((Query *) node, entry));
	}
	return false;
}

bool
sources_add_query(DeltaProgram *program, List **sources, Query *query)
{
	SourceSearch search = {program, sources, false};

	expr_any(query, add_tables_of, &search);
	return search.untracked;
}

void
sources_describe(List *sources)
{
	ListCell *cell;

	foreach(cell, sources)
	{
		DeltaSource *source = lfirst(cell);
		AttrNumber position = 0;

		source->desc = CreateTemplateTupleDesc(bms_num_members(source->columns));
		foreach_column(attno, source->columns)
			TupleDescInitEntry(source->desc, ++position, get_attname(source->relid, attno, false),
							   getBaseType(get_atttype(source->relid, attno)), -1, 0);
	}
}

static bool
refers_to(Node *node, void *source)
{
	return is_table_reference(node) && ((RangeTblEntry *) node)->relid == ((DeltaSource *) source)->relid;
}

bool
query_reads_source(Query *query, const DeltaSource *source)
{
	return expr_any(query, refers_to, unconstify(DeltaSource *, source));
}
