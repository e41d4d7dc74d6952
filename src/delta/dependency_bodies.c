/*
 * dependency_bodies.c
 *	  Follow what the body of a function uses, where that body is a string.
 *
 * Such a body is not analyzed until it runs, so only the names in it are known
 * (mentions.c), and not the types of its operands.  An operator or a cast therefore counts
 * only if it is "plausible": each of its types is built in or was reached by the walk.
 * That way, creating an unrelated type or extension changes no digest.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_class.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "delta/callees.h"
#include "delta/dependency_walk.h"
#include "delta/mentions.h"

/*
 * A name in FROM may be that of a CTE, and an index or a composite type may happen to have
 * the same name.
 */
static bool
can_be_selected_from(Oid relid)
{
	char kind = get_rel_relkind(relid);

	return kind != RELKIND_COMPOSITE_TYPE && kind != RELKIND_INDEX && kind != RELKIND_PARTITIONED_INDEX;
}

/* The OID of the first object of that name in the schemas, by a cache that is keyed by name and schema. */
static Oid
find_by_name(int cache, const char *name, List *schemas)
{
	ListCell *cell;

	foreach(cell, schemas)
	{
		/* The OID is the first column of each such catalog. */
		Oid object = GetSysCacheOid2(cache, 1, CStringGetDatum(name), ObjectIdGetDatum(lfirst_oid(cell)));

		if (OidIsValid(object))
			return object;
	}
	return InvalidOid;
}

static void
note_candidate_operators(DependencyWalk *walk, const char *name, List *schemas)
{
	CatCList *rows = SearchSysCacheList1(OPERNAMENSP, CStringGetDatum(name));

	for (int i = 0; i < rows->n_members; i++)
	{
		Form_pg_operator row = (Form_pg_operator) GETSTRUCT(&rows->members[i]->tuple);

		if (row->oid >= FirstNormalObjectId && list_member_oid(schemas, row->oprnamespace))
			(void) depends_first_visit(&walk->candidate_operators, row->oid);
	}
	ReleaseSysCacheList(rows);
}

/* Visit every object that a name in a body may stand for. */
static void
visit_mention(DependencyWalk *walk, const BodyMention *mention)
{
	List *schemas = callees_schemas_for(mention->qualifier, walk->path);
	ListCell *cell;

	if (mention_is_clock(mention))
		depends_note_clock(walk);
	if (mention->kind == MENTION_OPERATOR)
		note_candidate_operators(walk, mention->name, schemas);
	else if (mention->kind == MENTION_RELATION)
	{
		Oid relid = find_by_name(RELNAMENSP, mention->name, schemas);

		walk->found.reads_missing_relation |= !OidIsValid(relid);
		if (can_be_selected_from(relid))
			depends_visit_relation(walk, relid);
		depends_visit_type(walk, get_rel_type_id(relid), false);
	}
	else
	{
		foreach(cell, mention->kind == MENTION_CALL ? callees_named(mention->name, schemas) : NIL)
			depends_visit_function(lfirst_oid(cell), walk);
		depends_visit_type(walk, find_by_name(TYPENAMENSP, mention->name, schemas), true);
		(void) depends_first_visit(&walk->candidate_configurations, find_by_name(TSCONFIGNAMENSP, mention->name, schemas));
		(void) depends_first_visit(&walk->candidate_dictionaries, find_by_name(TSDICTNAMENSP, mention->name, schemas));
	}
}

void
depends_visit_string_body(DependencyWalk *walk, const char *body)
{
	/* IN, BETWEEN, CASE, LIKE and ORDER BY use these operators without naming them. */
	static const char implied[] = "= <> < <= > >= ~~ !~~ ~~* !~~* ";
	ListCell *cell;

	walk->has_string_body = true;
	foreach(cell, list_concat(mentions_in(implied), mentions_in(body)))
		visit_mention(walk, lfirst(cell));
}

/*
 * May a string body use this operator or cast between two types?  If both types are built
 * in, it counts unless it belongs to an extension.
 */
static bool
is_plausible(const DependencyWalk *walk, Oid catalog, Oid object, Oid first, Oid second)
{
	if (first < FirstNormalObjectId && second < FirstNormalObjectId)
		return !OidIsValid(getExtensionOfObject(catalog, object));
	return (first < FirstNormalObjectId || list_member_oid(walk->found.types, first)) &&
		   (second < FirstNormalObjectId || list_member_oid(walk->found.types, second));
}

static void
visit_candidate_operators(DependencyWalk *walk)
{
	for (int i = 0; i < list_length(walk->candidate_operators); i++)
	{
		Oid operator= list_nth_oid(walk->candidate_operators, i);
		HeapTuple row = SearchSysCacheCopy1(OPEROID, ObjectIdGetDatum(operator));
		Form_pg_operator form = HeapTupleIsValid(row) ? (Form_pg_operator) GETSTRUCT(row) : NULL;

		if (form != NULL && is_plausible(walk, OperatorRelationId, operator, form->oprleft, form->oprright))
			depends_visit_operator(walk, operator);
	}
}

/*
 * Visit the users' casts that may be looked up at run time: by a string body, or by
 * to_json() and its kin, which use a type's cast to json.
 */
static void
visit_run_time_casts(DependencyWalk *walk)
{
	Relation catalog = table_open(CastRelationId, AccessShareLock);
	ScanKeyData condition;
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&condition, Anum_pg_cast_oid, BTGreaterEqualStrategyNumber, F_OIDGE, ObjectIdGetDatum(FirstNormalObjectId));
	scan = systable_beginscan(catalog, CastOidIndexId, true, NULL, 1, &condition);
	while ((row = systable_getnext(scan)) != NULL)
	{
		Form_pg_cast cast = (Form_pg_cast) GETSTRUCT(row);

		if ((walk->has_string_body || (cast->casttarget == JSONOID && cast->castsource >= FirstNormalObjectId)) &&
			is_plausible(walk, CastRelationId, cast->oid, cast->castsource, cast->casttarget) &&
			depends_first_visit(&walk->casts, cast->oid))
		{
			depends_add_number(walk, cast->oid, cast->castfunc);
			depends_visit_function(cast->castfunc, walk);
		}
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

/*
 * An operator or a cast leads to a function, whose types can make others plausible.  So
 * repeat until none is new.
 */
void
depends_visit_candidates(DependencyWalk *walk)
{
	int known = -1;

	while (known < list_length(walk->functions))
	{
		known = list_length(walk->functions);
		visit_candidate_operators(walk);
		if (walk->has_string_body || (walk->makes_json && walk->found.types != NIL))
			visit_run_time_casts(walk);
	}
}
