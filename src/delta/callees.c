/*
 * callees.c
 *	  Find the functions that a function whose body is a string may call.
 *
 * PostgreSQL records no dependencies for such a body.  Any name before a parenthesis is
 * taken for a call, in any language.  A wrong guess only costs a rebuild when that
 * function is replaced.
 *
 * What callees_of_text() finds goes into stored fingerprints, so it must find exactly what
 * it always has.  That is why this file shares no scanner with mentions.c or
 * query/sql_tokens.c.  Unlike those, it knows neither comments nor literals, and finds
 * calls inside both.  It also takes "$" for a part of a name.  What else a body uses is
 * found by dependency_bodies.c.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "lib/stringinfo.h"
#include "parser/scansup.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/guc.h"
#include "utils/syscache.h"

#include "delta/callees.h"

static bool
is_name_byte(char c)
{
	return isalnum((unsigned char) c) || c == '_' || c == '$' || IS_HIGHBIT_SET(c);
}

static const char *
skip_spaces(const char *at)
{
	while (scanner_isspace(*at))
		at++;
	return at;
}

/* Read an identifier and advance *at past it.  Returns NULL, and leaves *at alone, if none begins there. */
static char *
read_name(const char **at)
{
	const char *start = *at;
	const char *end = start;
	StringInfoData name;

	while (is_name_byte(*end))
		end++;
	if (end > start)
	{
		*at = end;
		return downcase_truncate_identifier(start, (int) (end - start), false);
	}
	if (*start != '"')
		return NULL;

	initStringInfo(&name);
	for (end++; *end != '\0' && (*end != '"' || end[1] == '"'); end += *end == '"' ? 2 : 1)
		appendStringInfoChar(&name, *end);

	/*
	 * A quoted name counts only before "(" or ".", so that a stray quote, as in a comment,
	 * hides no call.
	 */
	if (*end != '"' || (*skip_spaces(end + 1) != '(' && *skip_spaces(end + 1) != '.') || name.len >= NAMEDATALEN)
		return NULL;
	*at = end + 1;
	return name.data;
}

List *
callees_named(const char *name, List *schemas)
{
	CatCList *rows = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	List *functions = NIL;

	for (int i = 0; i < rows->n_members; i++)
	{
		Form_pg_proc row = (Form_pg_proc) GETSTRUCT(&rows->members[i]->tuple);

		if (list_member_oid(schemas, row->pronamespace))
			functions = lappend_oid(functions, row->oid);
	}
	ReleaseSysCacheList(rows);
	return functions;
}

List *
callees_schemas_for(const char *qualifier, List *path)
{
	return qualifier != NULL ? list_make1_oid(get_namespace_oid(qualifier, true)) : path;
}

/*
 * Return the functions that a text may call, with duplicates.  "path" has the schemas for
 * unqualified names.
 */
static List *
find_calls(const char *at, List *path)
{
	List *functions = NIL;
	const char *qualifier = NULL;

	while (*at != '\0')
	{
		const char *name = read_name(&at);

		if (name == NULL)
		{
			qualifier = NULL;
			at++;
			continue;
		}
		at = skip_spaces(at);
		if (*at == '(')
			functions = list_concat(functions, callees_named(name, callees_schemas_for(qualifier, path)));
		qualifier = *at == '.' ? name : NULL;
		if (qualifier != NULL)
			at = skip_spaces(at + 1);
	}
	return functions;
}

List *
callees_visible_schemas(void)
{
	int count = fetch_search_path_array(NULL, 0);
	Oid *schemas = palloc(count * sizeof(Oid));
	List *path = NIL;

	(void) fetch_search_path_array(schemas, count);
	for (int i = 0; i < count; i++)
		path = lappend_oid(path, schemas[i]);
	return path;
}

List *
callees_search_path(HeapTuple function)
{
	static const char prefix[] = "search_path=";
	int level = NewGUCNestLevel();
	bool isnull;
	Datum settings = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_proconfig, &isnull);
	ArrayIterator iterator = isnull ? NULL : array_create_iterator(DatumGetArrayTypeP(settings), 0, NULL);
	Datum setting;
	List *path;

	while (iterator != NULL && array_iterate(iterator, &setting, &isnull))
		if (!isnull && strncmp(TextDatumGetCString(setting), prefix, strlen(prefix)) == 0)
			set_config_option("search_path", TextDatumGetCString(setting) + strlen(prefix), PGC_USERSET, PGC_S_SESSION,
							  GUC_ACTION_SAVE, true, ERROR, false);
	path = callees_visible_schemas();
	AtEOXact_GUC(false, level);
	return path;
}

List *
callees_of_text(HeapTuple function)
{
	Oid language = ((Form_pg_proc) GETSTRUCT(function))->prolang;
	bool isnull;
	Datum body = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosrc, &isnull);
	List *functions;

	if (isnull || language == INTERNALlanguageId || language == ClanguageId)
		return NIL;
	functions = find_calls(TextDatumGetCString(body), callees_search_path(function));
	list_sort(functions, list_oid_cmp);
	list_deduplicate_oid(functions);
	return functions;
}
