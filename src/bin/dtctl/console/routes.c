/*
 * routes.c
 *	  What the console answers for each path.
 *
 * Apart from the files of the web page, each answer comes from one query that returns one value.
 * The query runs as the console's role, and so shows only what that role may see.
 */
#include "postgres_fe.h"

#include "common/string.h"

#include "bin/dtctl/console/console.h"
#include "bin/dtctl/observer.h"

#define TYPE_JSON "application/json"
#define TYPE_METRICS "text/plain; version=0.0.4; charset=utf-8"

/* Around a query, these make a JSON array of its rows. */
#define ROWS_OF "(SELECT coalesce(json_agg(r), '[]') FROM ("
#define END_ROWS ") AS r)"

static const char pipeline_query[] =
	"SELECT json_build_object('database', current_database(), 'role', current_user, "
	"'problems', " ROWS_OF "SELECT * FROM dynamic_tables.health()" END_ROWS ", "
	"'graph', dynamic_tables.graph('json')::json, "
	"'refreshing', " ROWS_OF "SELECT *, 'r' || relid AS id, extract(epoch FROM clock_timestamp() - refresh_start_time) AS seconds "
	"  FROM dynamic_tables.refresh_progress" END_ROWS ")";

/* refresh_history() takes a name, which only a role with USAGE on the schema can look up. */
static const char table_query[] =
	"SELECT coalesce((SELECT json_build_object('now', clock_timestamp(), 'table', to_json(t), "
	"'lags', " ROWS_OF "SELECT start_time, extract(epoch FROM maximum_lag) AS seconds "
	"  FROM dynamic_tables._lag_history(t.relid)" END_ROWS ", "
	"'expectations', " ROWS_OF "SELECT * FROM dynamic_tables.expectations WHERE relid = t.relid ORDER BY name" END_ROWS ", "
	"'history', " ROWS_OF "SELECT * FROM dynamic_tables._refresh_history(NULL, t.schema_name || '.' || t.name, false, NULL, NULL, 30) "
	"  WHERE name = t.name AND schema_name = t.schema_name ORDER BY refresh_start_time DESC" END_ROWS ") "
	"FROM dynamic_tables.tables AS t WHERE 'r' || t.relid::oid = $1), 'null')";

static const char tasks_query[] =
	"SELECT json_build_object("
	"'tasks', " ROWS_OF "SELECT name, schema_name, state, schedule, condition, next_scheduled_time, after, warehouse, body, "
	"  't' || id AS id FROM dynamic_tables.tasks ORDER BY schema_name, name" END_ROWS ", "
	"'runs', " ROWS_OF "SELECT * FROM dynamic_tables.task_graph_runs ORDER BY graph_run_id DESC LIMIT 50" END_ROWS ")";

static const char warehouses_query[] =
	"SELECT json_build_object("
	"'warehouses', " ROWS_OF "SELECT * FROM dynamic_tables.warehouses ORDER BY name" END_ROWS ", "
	"'usage', " ROWS_OF "SELECT * FROM dynamic_tables.warehouse_usage ORDER BY busy_seconds DESC LIMIT 100" END_ROWS ")";

static const char ingestion_query[] =
	"SELECT json_build_object("
	"'pipes', " ROWS_OF "SELECT * FROM dynamic_tables.pipes ORDER BY schema_name, name" END_ROWS ", "
	"'channels', " ROWS_OF "SELECT * FROM dynamic_tables.channels ORDER BY last_append_time DESC NULLS LAST, name LIMIT 200" END_ROWS ", "
	"'dead_letters', " ROWS_OF "SELECT pipe, schema_name, channel, left(row_text, 300) AS row_text, left(message, 300) AS message, "
	"  reject_time FROM dynamic_tables.dead_letters ORDER BY reject_time DESC, id DESC LIMIT 50" END_ROWS ")";

/*
 * The page draws the nodes itself, at this size.  The parameter is the direction.
 * Left to right, unconnected parts are packed in as many columns as make the
 * whole about square, going by a row for each root and by nodes that take 3.4
 * times as much width as height.
 */
static const char layout_query[] =
	"SELECT 'digraph { rankdir=' || $1 || '; ranksep=0.55; nodesep=0.25; pack=48; packmode=array_t' "
	"|| CASE $1 WHEN 'TB' THEN '' ELSE greatest(round(count(*) FILTER (WHERE inputs = '{}') / sqrt(3.4 * count(*) + 1)), 1)::text END "
	"|| '; node [shape=box, fixedsize=true, width=2.9, height=0.78, label=\"\"]; edge [arrowhead=none]; ' "
	"|| CASE $1 WHEN 'TB' THEN '' ELSE 'edge [tailport=e, headport=w]; ' END "
	"|| coalesce(string_agg(id || '; ' || array_to_string(ARRAY(SELECT input || ' -> ' || id || '; ' "
	"FROM unnest(inputs) AS input), ''), '' ORDER BY object, id), '') || '}' FROM dynamic_tables.lineage";

static const struct
{
	const char *path;
	const char *query;
} documents[] = {
	{"/api/pipeline", pipeline_query},
	{"/api/tasks", tasks_query},
	{"/api/warehouses", warehouses_query},
	{"/api/ingestion", ingestion_query},
};

static const char *const asset_types[][2] = {
	{".html", "text/html; charset=utf-8"},
	{".css", "text/css; charset=utf-8"},
	{".js", "text/javascript; charset=utf-8"},
	{".svg", "image/svg+xml"},
};

/* Answer with the one value of a query, or with its error.  The parameter may be NULL. */
static ConsoleReply
ask(const char *query, const char *parameter, const char *type)
{
	Observation answer = observe(query, parameter);
	ConsoleReply reply = answer.result != NULL ? (ConsoleReply){200, type, pg_strdup(PQgetvalue(answer.result, 0, 0))}
											   : (ConsoleReply){answer.is_reachable ? 500 : 503, TYPE_TEXT, pg_strdup(answer.error)};

	observation_free(&answer);
	return reply;
}

/* A scrape succeeds even when the database is down, and then has only dynamic_tables_up, as 0. */
static ConsoleReply
answer_metrics(void)
{
	ConsoleReply metrics = ask("SELECT dynamic_tables.metrics()", NULL, TYPE_METRICS);
	char *body = psprintf("# HELP dynamic_tables_up Whether the other metrics could be read from the database.\n"
						  "# TYPE dynamic_tables_up gauge\n"
						  "dynamic_tables_up %d\n%s",
						  metrics.status == 200, metrics.status == 200 ? metrics.body : "");

	pg_free(metrics.body);
	return (ConsoleReply){200, TYPE_METRICS, body};
}

static ConsoleReply
answer_layout(const char *direction)
{
	ConsoleReply dot = ask(layout_query, direction, TYPE_TEXT);
	ConsoleReply layout;

	if (dot.status != 200)
		return dot;
	layout = layout_graph(dot.body);
	pg_free(dot.body);
	return layout;
}

static ConsoleReply
answer_asset(const char *name)
{
	for (const ConsoleAsset *asset = console_assets; asset->name != NULL; asset++)
		for (size_t i = 0; i < lengthof(asset_types); i++)
			if (strcmp(asset->name, name) == 0 && pg_str_endswith(name, asset_types[i][0]))
				return (ConsoleReply){200, asset_types[i][1], pg_strdup(asset->text)};
	return (ConsoleReply){404, TYPE_TEXT, pg_strdup("There is no such page.\n")};
}

ConsoleReply
routes_answer(const char *path, const char *id)
{
	for (size_t i = 0; i < lengthof(documents); i++)
		if (strcmp(path, documents[i].path) == 0)
			return ask(documents[i].query, NULL, TYPE_JSON);
	if (strcmp(path, "/api/table") == 0)
		return ask(table_query, id != NULL && pg_is_ascii(id) ? id : "", TYPE_JSON);
	if (strcmp(path, "/api/layout") == 0)
		return answer_layout("LR");
	if (strcmp(path, "/api/layout/down") == 0)
		return answer_layout("TB");
	if (strcmp(path, "/metrics") == 0)
		return answer_metrics();
	return answer_asset(strcmp(path, "/") == 0 ? "index.html" : path + (path[0] == '/'));
}
