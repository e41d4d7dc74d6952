/*
 * graph_formats.c
 *	  graph(): the view "lineage" as a tree of text, or as Mermaid, DOT or JSON.
 *
 * The output refers to a vertex by an identifier that the view makes up, so a user's name only ever
 * appears inside a label, where it is escaped.  In the formats that people read, a control
 * character is written as an escape.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "util/arguments.h"

PG_FUNCTION_INFO_V1(dt_graph);

/* One row of the view "lineage". */
typedef struct LineageVertex
{
	const char *id;
	const char *kind;
	const char *name;
	const char *summary;
	const char *severity; /* "ERROR" or "WARNING"; or NULL */
	List *consumers;	  /* Vertex */
	bool has_inputs;
	bool is_shown; /* the text format has written it, with its consumers */
} LineageVertex;

/* How DOT and Mermaid draw a kind of vertex. */
typedef struct VertexShape
{
	const char *kind;
	const char *dot;
	const char *mermaid_open;
	const char *mermaid_close;
} VertexShape;

/* The last entry is for any other kind. */
static const VertexShape shapes[] = {
	{"DYNAMIC_TABLE", "box", "[", "]"},
	{"STREAM", "parallelogram", "[/", "/]"},
	{"TASK", "hexagon", "{{", "}}"},
	{"PIPE", "rarrow", ">", "]"},
	{NULL, "cylinder", "[(", ")]"},
};

#define ERROR_COLOR "#f8c9c9"
#define WARNING_COLOR "#fbe7b2"

/* The last column lists a vertex's inputs, as their positions in this query's result. */
static const char *const vertices_query =
	"WITH l AS (SELECT *, row_number() OVER (ORDER BY object COLLATE \"C\", id) - 1 AS n FROM dynamic_tables.lineage) "
	"SELECT l.id, l.kind, l.object, l.summary, l.severity, "
	"  string_agg(i.n::text, ' ') "
	"FROM l LEFT JOIN LATERAL unnest(l.inputs) AS e (id) ON true LEFT JOIN l AS i ON i.id = e.id "
	"GROUP BY l.n, 1, 2, 3, 4, 5 ORDER BY l.n";

static void
run_query(const char *query)
{
	if (SPI_execute(query, false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not read the lineage");
}

/* A value of the last query's result, or NULL.  Columns count from 1. */
static char *
result_text(uint64 row, int column)
{
	return SPI_getvalue(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, column);
}

/* The vertices, in the order of their names.  They last until SPI_finish(). */
static List *
load_vertices(void)
{
	List *all = NIL;

	run_query(vertices_query);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		LineageVertex *vertex = palloc(sizeof(LineageVertex));

		*vertex = (LineageVertex){result_text(i, 1), result_text(i, 2), result_text(i, 3), result_text(i, 4), result_text(i, 5)};
		all = lappend(all, vertex);
	}
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		LineageVertex *vertex = list_nth(all, (int) i);
		char *positions = result_text(i, 6);

		vertex->has_inputs = positions != NULL;
		while (positions != NULL && *positions != '\0')
		{
			LineageVertex *input = list_nth(all, (int) strtol(positions, &positions, 10));

			input->consumers = lappend(input->consumers, vertex);
		}
	}
	return all;
}

static const VertexShape *
shape_of(const LineageVertex *vertex)
{
	const VertexShape *shape = shapes;

	while (shape->kind != NULL && strcmp(shape->kind, vertex->kind) != 0)
		shape++;
	return shape;
}

/* NULL for a vertex that has no problem. */
static const char *
color_of(const LineageVertex *vertex)
{
	if (vertex->severity == NULL)
		return NULL;
	return strcmp(vertex->severity, "ERROR") == 0 ? ERROR_COLOR : WARNING_COLOR;
}

/* A copy of the text with its control characters written as escapes. */
static char *
printable(const char *text)
{
	StringInfo result = makeStringInfo();

	for (const char *c = text; *c != '\0'; c++)
	{
		if (*c == '\n')
			appendStringInfoString(result, "\\n");
		else if ((unsigned char) *c < ' ' || *c == 0x7F)
			appendStringInfo(result, "\\x%02X", *c);
		else
			appendStringInfoChar(result, *c);
	}
	return result->data;
}

/*
 * Write a vertex after "branch", and its consumers below it after "indent".  A vertex with several
 * inputs appears under each of them, but its consumers only the first time.
 */
static void
write_subtree(StringInfo out, LineageVertex *vertex, const char *branch, const char *indent)
{
	ListCell *cell;

	check_stack_depth();
	appendStringInfo(out, "%s%s  (%s)\n", branch, printable(vertex->name),
					 vertex->is_shown ? "shown above" : printable(vertex->summary));
	if (vertex->is_shown)
		return;
	vertex->is_shown = true;
	foreach(cell, vertex->consumers)
	{
		bool is_last = lnext(vertex->consumers, cell) == NULL;

		write_subtree(out, lfirst(cell), psprintf("%s%s", indent, is_last ? "`-- " : "|-- "),
					  psprintf("%s%s", indent, is_last ? "    " : "|   "));
	}
}

static void
write_text(StringInfo out)
{
	List *all = load_vertices();
	ListCell *cell;

	foreach(cell, all)
		if (!((LineageVertex *) lfirst(cell))->has_inputs)
			write_subtree(out, lfirst(cell), "", "");

	/* A task can write the table whose stream it reads.  In such a cycle, every vertex has an input. */
	foreach(cell, all)
		if (!((LineageVertex *) lfirst(cell))->is_shown)
			write_subtree(out, lfirst(cell), "", "");
}

static bool
is_word_part(char c)
{
	return IS_HIGHBIT_SET(c) || isalnum((unsigned char) c);
}

/*
 * Escape a label.  Mermaid interprets HTML and Markdown in one, but not where they are written as
 * numeric entities.
 */
static char *
mermaid_text(const char *text)
{
	StringInfo result = makeStringInfo();

	for (const char *c = printable(text); *c != '\0'; c++)
	{
		if (is_word_part(*c) || strchr(" .,", *c) != NULL ||
			(*c == '_' && result->len > 0 && is_word_part(c[-1]) && is_word_part(c[1])))
			appendStringInfoChar(result, *c);
		else
			appendStringInfo(result, "#%d;", *c);

		/*
		 * Mermaid finds formulas, line breaks and icons even in entities, unless a zero-width space
		 * splits them.
		 */
		if (strncmp(c, "$$", 2) == 0 || strncmp(c, "\\n", 2) == 0 || strncmp(c, ":fa-", 4) == 0)
			appendStringInfoString(result, "#8203;");
	}
	return result->data;
}

/* Escape a label, in which Graphviz interprets backslashes and entities. */
static char *
dot_text(const char *text)
{
	StringInfo result = makeStringInfo();

	for (const char *c = printable(text); *c != '\0'; c++)
	{
		if (*c == '"' || *c == '\\')
			appendStringInfoChar(result, '\\');
		appendStringInfoChar(result, *c);
		if (*c == '&')
			appendStringInfoString(result, "amp;");
	}
	return result->data;
}

static void
write_edges(StringInfo out, List *all, const char *arrow)
{
	ListCell *from;
	ListCell *to;

	foreach(from, all)
		foreach(to, ((LineageVertex *) lfirst(from))->consumers)
			appendStringInfo(out, "    %s %s %s\n", ((LineageVertex *) lfirst(from))->id, arrow, ((LineageVertex *) lfirst(to))->id);
}

static void
write_mermaid(StringInfo out)
{
	List *all = load_vertices();
	ListCell *cell;

	appendStringInfoString(out, "flowchart LR\n");
	foreach(cell, all)
	{
		const LineageVertex *vertex = lfirst(cell);

		appendStringInfo(out, "    %s%s\"%s<br/>%s\"%s\n", vertex->id, shape_of(vertex)->mermaid_open,
						 mermaid_text(vertex->name), mermaid_text(vertex->summary), shape_of(vertex)->mermaid_close);
		if (color_of(vertex) != NULL)
			appendStringInfo(out, "    style %s fill:%s,color:#000\n", vertex->id, color_of(vertex));
	}
	write_edges(out, all, "-->");
}

static void
write_dot(StringInfo out)
{
	List *all = load_vertices();
	ListCell *cell;

	appendStringInfoString(out, "digraph lineage {\n    rankdir=LR\n    node [fontname=Helvetica, style=filled, fillcolor=white]\n");
	foreach(cell, all)
	{
		const LineageVertex *vertex = lfirst(cell);

		appendStringInfo(out, "    %s [label=\"%s\\n%s\", shape=%s", vertex->id, dot_text(vertex->name),
						 dot_text(vertex->summary), shape_of(vertex)->dot);
		if (color_of(vertex) != NULL)
			appendStringInfo(out, ", fillcolor=\"%s\"", color_of(vertex));
		appendStringInfoString(out, "]\n");
	}
	write_edges(out, all, "->");
	appendStringInfoString(out, "}\n");
}

static void
write_json(StringInfo out)
{
	run_query("SELECT dynamic_tables._graph_json()");
	appendStringInfoString(out, result_text(0, 1));
}

Datum
dt_graph(PG_FUNCTION_ARGS)
{
	static const struct
	{
		const char *name;
		void (*write)(StringInfo out);
	} formats[] = {{"text", write_text}, {"mermaid", write_mermaid}, {"dot", write_dot}, {"json", write_json}};
	const char *format = PG_ARGISNULL(0) ? "text" : argument_optional_text(fcinfo, 0);
	StringInfo out = makeStringInfo();

	for (size_t i = 0; i < lengthof(formats); i++)
	{
		if (pg_strcasecmp(format, formats[i].name) != 0)
			continue;
		SPI_connect();
		formats[i].write(out);
		SPI_finish();
		PG_RETURN_TEXT_P(cstring_to_text_with_len(out->data, out->len - (out->len > 0 && out->data[out->len - 1] == '\n')));
	}
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("invalid value for option \"format\": \"%s\"", format),
			 errhint("Use 'text', 'mermaid', 'dot' or 'json'.")));
}
