/*
 * declaration.c
 *	  What a user has declared about a stream.
 *
 * A stream is a view of this form, with its options in a security label:
 *
 *		WITH stream_source AS (SELECT a, b FROM source)
 *		SELECT * FROM dynamic_tables._stream_rows(token) AS changes (a ..., b ..., metadata...)
 *
 * The CTE never runs.  It is there so that PostgreSQL follows renames of the source, keeps
 * the source's columns from being dropped or retyped, and dumps the stream after its
 * source.  A view cannot name itself in a dump, so it passes a number, the "token", by
 * which the function tells which stream is calling.
 *
 * The owner can replace both the view and the label.  So their form is checked at each
 * read, and nothing in them is trusted to grant access.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "catalog/definition.h"
#include "catalog/relation.h"
#include "stream/declaration.h"
#include "stream/stream.h"

#define SOURCE_CTE "stream_source"

static const char *const mode_names[] = {"DEFAULT", "APPEND_ONLY", "INSERT_ONLY"};

const char *
stream_mode_name(StreamMode mode)
{
	return mode_names[mode];
}

/*
 * Set stream->source and stream->columns from the CTE.  Returns false unless it selects
 * plain columns of one relation.
 */
static bool
read_source(Stream *stream, const Query *select)
{
	ListCell *cell;

	if (list_length(select->rtable) != 1 || rt_fetch(1, select->rtable)->rtekind != RTE_RELATION ||
		select->jointree->quals != NULL || select->hasSubLinks || select->cteList != NIL)
		return false;
	stream->source = rt_fetch(1, select->rtable)->relid;
	foreach(cell, select->targetList)
	{
		const Var *column = (Var *) lfirst_node(TargetEntry, cell)->expr;

		if (!IsA(column, Var) || column->varattno <= 0)
			return false;
		stream->columns = lappend_int(stream->columns, column->varattno);
	}
	return true;
}

/*
 * Set stream->token from the view's function call.  Returns false unless "entry" is a call
 * on one bigint constant.
 */
static bool
read_token(Stream *stream, const RangeTblEntry *entry)
{
	const FuncExpr *call;
	const Const *token;

	if (entry->rtekind != RTE_FUNCTION)
		return false;
	call = (FuncExpr *) linitial_node(RangeTblFunction, entry->functions)->funcexpr;
	if (!IsA(call, FuncExpr) || list_length(call->args) != 1)
		return false;
	token = linitial(call->args);
	if (!IsA(token, Const) || token->consttype != INT8OID || token->constisnull)
		return false;
	stream->token = DatumGetInt64(token->constvalue);
	return true;
}

/*
 * Fill in what the view's query tells of the stream.  Returns false if the query has not
 * the form of a stream's.
 */
static bool
read_rule(Stream *stream, const Query *query)
{
	const CommonTableExpr *source = list_length(query->cteList) == 1 ? linitial(query->cteList) : NULL;

	if (source == NULL || strcmp(source->ctename, SOURCE_CTE) != 0 || query->rtable == NIL ||
		!read_token(stream, llast(query->rtable)))
		return false;
	stream->select = copyObject(castNode(Query, source->ctequery));
	stream->select->canSetTag = true;
	return read_source(stream, stream->select);
}

/* Parse a list of column positions such as "1,3".  Returns NIL if one is out of range or repeated. */
static List *
parse_key(const Stream *stream, char *text)
{
	List *items = NIL;
	List *key = NIL;
	ListCell *cell;

	(void) SplitIdentifierString(text, ',', &items);
	foreach(cell, items)
	{
		int column = pg_strtoint32(lfirst(cell));

		if (column < 1 || column > list_length(stream->columns) || list_member_int(key, column))
			return NIL;
		key = lappend_int(key, column);
	}
	return key;
}

/* Apply one option of the label to the stream.  Unknown options and modes are ignored. */
static void
read_option(Stream *stream, DefElem *option)
{
	char *value = defGetString(option);

	if (strcmp(option->defname, "mode") == 0)
	{
		for (size_t i = 0; i < lengthof(mode_names); i++)
			if (strcmp(value, mode_names[i]) == 0)
				stream->mode = i;
	}
	else if (strcmp(option->defname, "key") == 0)
		stream->key = parse_key(stream, value);
	else if (strcmp(option->defname, "folded_key") == 0)
		stream->folded_key = parse_key(stream, value);
	else if (strcmp(option->defname, "every_change") == 0)
		stream->every_change = defGetBoolean(option);
	else if (strcmp(option->defname, "show_initial_rows") == 0)
		stream->show_initial_rows = defGetBoolean(option);
	else if (strcmp(option->defname, "collapse_updates") == 0)
		stream->collapse_updates = defGetBoolean(option);
	else if (strcmp(option->defname, "retention_microseconds") == 0)
		stream->retention = pg_strtoint64(value);
}

Stream *
declaration_read(Oid relid)
{
	Relation view = get_rel_relkind(relid) == RELKIND_VIEW ? RelationIdGetRelation(relid) : NULL;
	Stream stream = {.relid = relid};
	Definition *definition;
	bool has_form;
	ListCell *cell;

	if (view == NULL)
		return NULL;
	stream.owner = view->rd_rel->relowner;
	has_form = view->rd_rules != NULL && read_rule(&stream, get_view_query(view));
	RelationClose(view);
	if (!has_form)
		return NULL;

	definition = definition_read(relid);
	if (definition->stream_options == NIL)
		return NULL;
	stream.settings = definition->settings;
	foreach(cell, definition->stream_options)
		read_option(&stream, lfirst(cell));
	return memcpy(palloc(sizeof(Stream)), &stream, sizeof(Stream));
}

static List *
add_option(List *options, char *name, const char *value)
{
	return lappend(options, makeDefElem(name, (Node *) makeString(pstrdup(value)), -1));
}

/* The opposite of parse_key(). */
static char *
format_key(List *key)
{
	StringInfo text = makeStringInfo();
	ListCell *cell;

	foreach(cell, key)
		appendStringInfo(text, "%s%d", text->len > 0 ? "," : "", lfirst_int(cell));
	return text->data;
}

void
declaration_write_options(const Stream *stream)
{
	Definition *definition = definition_read(stream->relid);
	List *options = NIL;

	options = add_option(options, "mode", mode_names[stream->mode]);
	options = add_option(options, "key", format_key(stream->key));
	options = add_option(options, "folded_key", format_key(stream->folded_key));
	options = add_option(options, "every_change", stream->every_change ? "true" : "false");
	options = add_option(options, "show_initial_rows", stream->show_initial_rows ? "true" : "false");
	options = add_option(options, "collapse_updates", stream->collapse_updates ? "true" : "false");
	options = add_option(options, "retention_microseconds", psprintf(INT64_FORMAT, stream->retention));
	definition->stream_options = options;
	definition->suspension = NOT_SUSPENDED;
	definition->settings = stream->settings;
	definition_write(definition);
}

char *
declaration_source_query(const Stream *stream)
{
	StringInfo list = makeStringInfo();
	ListCell *cell;

	foreach(cell, stream->columns)
		appendStringInfo(list, "%s%s", list->len > 0 ? ", " : "",
						 quote_identifier(get_attname(stream->source, (AttrNumber) lfirst_int(cell), false)));
	return psprintf("SELECT %s FROM %s", list->data, relation_qualified_name(stream->source));
}

int
declaration_metadata_columns(const Stream *stream)
{
	return stream->every_change ? 5 : 3;
}

char *
declaration_query(const Stream *stream)
{
	StringInfo columns = makeStringInfo();
	ListCell *cell;

	foreach(cell, stream->columns)
	{
		AttrNumber column = (AttrNumber) lfirst_int(cell);
		Oid type;
		int32 modifier;
		Oid collation;

		get_atttypetypmodcoll(stream->source, column, &type, &modifier, &collation);
		appendStringInfo(columns, "%s %s%s%s, ", quote_identifier(get_attname(stream->source, column, false)),
						 format_type_extended(type, modifier, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY),
						 OidIsValid(collation) ? " COLLATE " : "",
						 OidIsValid(collation) ? generate_collation_name(collation) : "");
	}
	return psprintf("WITH " SOURCE_CTE " AS (%s) SELECT * FROM dynamic_tables._stream_rows('" INT64_FORMAT "'::bigint) "
					"AS changes (%smetadata$action pg_catalog.text, metadata$isupdate boolean, "
					"metadata$row_id pg_catalog.text%s)",
					declaration_source_query(stream), stream->token, columns->data,
					stream->every_change ? ", metadata$commit_time pg_catalog.timestamptz, metadata$sequence bigint" : "");
}

char *
declaration_recreating_call(const Stream *stream)
{
	static const char *const mode_arguments[] = {"", ", append_only => true", ", insert_only => true"};

	return psprintf("dynamic_tables.create_stream(%s, %s%s%s%s, retention => '%s', or_replace => true)",
					quote_literal_cstr(relation_qualified_name(stream->relid)),
					quote_literal_cstr(relation_qualified_name(stream->source)), mode_arguments[stream->mode],
					stream->collapse_updates ? ", collapse_updates => true" : "",
					stream->every_change ? ", every_change => true" : "",
					DatumGetCString(DirectFunctionCall1(interval_out, duration_datum(stream->retention))));
}

Oid
stream_lookup(const char *name, bool missing_ok)
{
	RangeVar *parsed = makeRangeVarFromNameList(textToQualifiedNameList(cstring_to_text(name)));
	Oid relid = RangeVarGetRelid(parsed, NoLock, true);

	if (!OidIsValid(relid) && missing_ok)
		return InvalidOid;
	if (!OidIsValid(relid))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE), errmsg("stream \"%s\" does not exist", name)));
	if (get_rel_relkind(relid) != RELKIND_VIEW || definition_read(relid)->stream_options == NIL)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" is not a stream", parsed->relname),
				 errhint("The view dynamic_tables.streams lists them.")));
	return relid;
}
