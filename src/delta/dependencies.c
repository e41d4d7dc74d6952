/*
 * dependencies.c
 *	  The definitions that an expression reaches indirectly, and digests of them.
 *
 * A stored query names functions, operators and types by OID, and DDL can
 * change what lies behind each without touching the query.  This walk follows
 * them through operator classes, casts, default arguments, constraints and the
 * bodies of functions.  A digest is a sum over the objects that were reached.
 *
 * In a body that is a string, the types of operands are unknown.  An operator
 * or a cast counts there only if each of its types is built in or was reached,
 * so that creating an unrelated type or extension changes no digest.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/nbtree.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_am.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_language.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "rewrite/rewriteHandler.h"
#include "tsearch/ts_cache.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "delta/callees.h"
#include "delta/dependencies.h"
#include "delta/expr.h"
#include "delta/mentions.h"
#include "delta/textsearch.h"
#include "delta/check_query.h"

typedef struct DependencyWalk
{
	Dependencies found;
	uint64 *digest; /* the one of those in "found" that is being added to */
	List *path;		/* OIDs of the schemas in which the current function finds names */
	bool in_body;	/* of a function, so that a relation is no source of the query */

	/* OIDs of what was reached. */
	List *functions;
	List *operators;
	List *casts;
	List *collations;
	List *built_types; /* of which values are made, and not only passed on */
	List *configurations;
	List *dictionaries;

	/* OIDs of what the bodies of functions may mean. */
	List *candidate_operators;
	List *candidate_configurations;
	List *candidate_dictionaries;

	bool has_string_body;
	bool makes_json;
	bool uses_text_search;
	bool uses_default_configuration;
	bool chooses_text_search; /* the configuration or dictionary is known only at run time */
} DependencyWalk;

static bool visit_node(Node *node, void *arg);
static bool visit_function(Oid function, void *arg);

/* Adds an OID to a list, and returns whether it was new there. */
static bool
is_first_visit(List **visited, Oid object)
{
	if (!OidIsValid(object) || list_member_oid(*visited, object))
		return false;
	*visited = lappend_oid(*visited, object);
	return true;
}

static void
add_number(DependencyWalk *walk, Oid object, uint64 number)
{
	*walk->digest += hash_bytes_extended((const unsigned char *) &number, sizeof(number), object);
}

static void
add_string(DependencyWalk *walk, uint64 seed, const char *string)
{
	*walk->digest += hash_bytes_extended((const unsigned char *) string, (int) strlen(string), seed);
}

/* Adds a catalog column of type text or pg_node_tree, and returns it, or NULL. */
static char *
add_text_column(DependencyWalk *walk, Oid object, int cache, HeapTuple row, AttrNumber attno)
{
	bool isnull;
	Datum value = SysCacheGetAttr(cache, row, attno, &isnull);
	char *string = isnull ? NULL : TextDatumGetCString(value);

	if (string != NULL)
		add_string(walk, (uint64) object << 16 | attno, string);
	return string;
}

static void
visit_stored_tree(DependencyWalk *walk, const char *tree)
{
	if (tree != NULL)
		expr_any(stringToNode(tree), visit_node, walk);
}

/* The types of a composite type's attributes.  The catalog is read so as not to wait for a table's lock. */
static List *
attribute_types(Oid type)
{
	Oid relid = get_typ_typrelid(type);
	List *types = NIL;

	for (AttrNumber attno = 1; OidIsValid(relid) && SearchSysCacheExists2(ATTNUM, ObjectIdGetDatum(relid), Int16GetDatum(attno)); attno++)
		types = lappend_oid(types, get_atttype(relid, attno));
	return types;
}

/* The type that a domain is directly over, which may be another domain; or InvalidOid. */
static Oid
parent_type(Oid type)
{
	return GetSysCacheOid1(TYPEOID, Anum_pg_type_typbasetype, ObjectIdGetDatum(type));
}

static void
visit_comparison(DependencyWalk *walk, Oid family, Oid left, Oid right)
{
	/* The first support function of a B-tree family compares, and that of a hash family hashes. */
	if (OidIsValid(family))
		visit_function(get_opfamily_proc(family, left, right, BTORDER_PROC), walk);
}

static void
visit_operator(DependencyWalk *walk, Oid operator)
{
	CatCList *members;

	if (operator<FirstNormalObjectId || !is_first_visit(&walk->operators, operator))
		return;
	add_number(walk, operator, get_opcode(operator));
	visit_function(get_opcode(operator), walk);
	members = SearchSysCacheList1(AMOPOPID, ObjectIdGetDatum(operator));
	for (int i = 0; i < members->n_members; i++)
	{
		Form_pg_amop member = (Form_pg_amop) GETSTRUCT(&members->members[i]->tuple);

		if (member->amopmethod == BTREE_AM_OID || member->amopmethod == HASH_AM_OID)
			visit_comparison(walk, member->amopfamily, member->amoplefttype, member->amoprighttype);
	}
	ReleaseSysCacheList(members);
}

static void
visit_type(DependencyWalk *walk, Oid type, bool is_built)
{
	bool is_new;
	ListCell *cell;

	check_stack_depth();
	if (type < FirstNormalObjectId)
		return;
	is_new = is_first_visit(&walk->found.types, type);
	if (!(is_built && is_first_visit(&walk->built_types, type)) && !is_new)
		return;

	/* Arrays, rows and ranges compare their parts with no operator in the query. */
	if (is_new && get_typtype(type) != TYPTYPE_DOMAIN)
	{
		TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY | TYPECACHE_RANGE_INFO);

		visit_comparison(walk, entry->btree_opf, entry->btree_opintype, entry->btree_opintype);
		if (entry->rngelemtype != NULL)
			visit_function(entry->rng_cmp_proc_finfo.fn_oid, walk);
	}
	foreach(cell, list_concat(list_make4_oid(parent_type(type), get_element_type(type), get_range_subtype(type),
											 get_multirange_range(type)),
							  attribute_types(type)))
		visit_type(walk, lfirst_oid(cell), is_built);
}

static void
note_clock(DependencyWalk *walk)
{
	/* What a domain's check reads decides no value. */
	walk->found.reads_clock |= walk->digest == &walk->found.definitions;
}

static bool
is_clock_node(const Node *node)
{
	Oid function = IsA(node, FuncExpr) ? ((const FuncExpr *) node)->funcid : InvalidOid;

	return reads_clock(node) || function == F_CLOCK_TIMESTAMP || function == F_TIMEOFDAY;
}

/* A name in FROM may be that of a CTE, which an index or a composite type happens to have too. */
static bool
can_be_selected_from(Oid relid)
{
	char kind = get_rel_relkind(relid);

	return kind != RELKIND_COMPOSITE_TYPE && kind != RELKIND_INDEX && kind != RELKIND_PARTITIONED_INDEX;
}

/* A relation that the body of a function reads. */
static void
visit_relation(DependencyWalk *walk, Oid relid)
{
	Relation view;

	/* What a domain's check reads decides no value. */
	if (relid < FirstNormalObjectId || walk->digest != &walk->found.definitions || !is_first_visit(&walk->found.reads, relid))
		return;
	walk->found.relations = lappend_oid(walk->found.relations, relid);
	view = get_rel_relkind(relid) == RELKIND_VIEW ? try_table_open(relid, AccessShareLock) : NULL;
	if (view != NULL)
	{
		const char *tree = nodeToString(get_view_query(view));

		table_close(view, NoLock);
		walk->found.precautions += hash_bytes_extended((const unsigned char *) tree, (int) strlen(tree), relid);
		visit_stored_tree(walk, tree);
	}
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
			(void) is_first_visit(&walk->candidate_operators, row->oid);
	}
	ReleaseSysCacheList(rows);
}

static void
visit_mention(DependencyWalk *walk, const BodyMention *mention)
{
	List *schemas = mention->qualifier != NULL ? list_make1_oid(get_namespace_oid(mention->qualifier, true)) : walk->path;
	ListCell *cell;

	if (mention_is_clock(mention))
		note_clock(walk);
	if (mention->kind == MENTION_OPERATOR)
		note_candidate_operators(walk, mention->name, schemas);
	else if (mention->kind == MENTION_RELATION)
	{
		Oid relid = find_by_name(RELNAMENSP, mention->name, schemas);

		walk->found.reads_missing_relation |= !OidIsValid(relid);
		if (can_be_selected_from(relid))
			visit_relation(walk, relid);
		visit_type(walk, get_rel_type_id(relid), false);
	}
	else
	{
		foreach(cell, mention->kind == MENTION_CALL ? callees_named(mention->name, schemas) : NIL)
			visit_function(lfirst_oid(cell), walk);
		visit_type(walk, find_by_name(TYPENAMENSP, mention->name, schemas), true);
		(void) is_first_visit(&walk->candidate_configurations, find_by_name(TSCONFIGNAMENSP, mention->name, schemas));
		(void) is_first_visit(&walk->candidate_dictionaries, find_by_name(TSDICTNAMENSP, mention->name, schemas));
	}
}

static void
visit_string_body(DependencyWalk *walk, const char *body)
{
	/* IN, BETWEEN, CASE, LIKE and ORDER BY use these without spelling them. */
	static const char implied[] = "= <> < <= > >= ~~ !~~ ~~* !~~* ";
	ListCell *cell;

	walk->has_string_body = true;
	foreach(cell, list_concat(mentions_in(implied), mentions_in(body)))
		visit_mention(walk, lfirst(cell));
}

static void
visit_aggregate(DependencyWalk *walk, Oid function)
{
	HeapTuple row = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(function));
	Form_pg_aggregate aggregate;
	ListCell *cell;

	if (!HeapTupleIsValid(row))
		return;
	aggregate = (Form_pg_aggregate) GETSTRUCT(row);
	(void) add_text_column(walk, function, AGGFNOID, row, Anum_pg_aggregate_agginitval);
	foreach(cell, list_concat(list_make3_oid(aggregate->aggcombinefn, aggregate->aggserialfn, aggregate->aggdeserialfn),
							  aggregate_support_functions(function)))
	{
		add_number(walk, function, (uint64) lfirst_oid(cell) << 8 | foreach_current_index(cell));
		visit_function(lfirst_oid(cell), walk);
	}
	visit_operator(walk, aggregate->aggsortop);
}

static void
visit_user_function(DependencyWalk *walk, HeapTuple row)
{
	Form_pg_proc function = (Form_pg_proc) GETSTRUCT(row);
	const char *body = add_text_column(walk, function->oid, PROCOID, row, Anum_pg_proc_prosrc);
	List *outer_path = walk->path;
	bool outer_in_body = walk->in_body;
	bool isnull;
	Datum settings = SysCacheGetAttr(PROCOID, row, Anum_pg_proc_proconfig, &isnull);
	const char *settings_text = isnull ? "" : OidOutputFunctionCall(F_ARRAY_OUT, settings);

	add_string(walk, (uint64) function->oid << 1 | function->proisstrict, settings_text);
	(void) add_text_column(walk, function->oid, PROCOID, row, Anum_pg_proc_probin);
	visit_stored_tree(walk, add_text_column(walk, function->oid, PROCOID, row, Anum_pg_proc_proargdefaults));
	visit_aggregate(walk, function->oid);
	visit_type(walk, function->prorettype, true);
	for (int i = 0; i < function->pronargs; i++)
		visit_type(walk, function->proargtypes.values[i], outer_in_body);

	/* A function with no search_path of its own runs under its caller's. */
	if (strstr(settings_text, "search_path=") != NULL)
		walk->path = callees_search_path(row);

	/* An extension answers for its own functions, some of which read its tables by design. */
	walk->in_body = !OidIsValid(getExtensionOfObject(ProcedureRelationId, function->oid));
	visit_stored_tree(walk, add_text_column(walk, function->oid, PROCOID, row, Anum_pg_proc_prosqlbody));
	if (walk->in_body && body[0] != '\0' && function->prolang != INTERNALlanguageId && function->prolang != ClanguageId)
		visit_string_body(walk, body);
	walk->path = outer_path;
	walk->in_body = outer_in_body;
}

static bool
is_text_search_name(Oid type)
{
	return type == REGCONFIGOID || type == REGDICTIONARYOID;
}

/* The built-in functions that use default_text_search_config are the stable ones that take or give a tsquery or tsvector. */
static void
note_text_search(DependencyWalk *walk, const FormData_pg_proc *function)
{
	bool searches = function->prorettype == TSVECTOROID || function->prorettype == TSQUERYOID ||
					function->oid == F_TS_MATCH_TT;

	for (int i = 0; i < function->pronargs; i++)
	{
		searches |= function->proargtypes.values[i] == TSQUERYOID;
		walk->uses_text_search |= is_text_search_name(function->proargtypes.values[i]);
	}
	walk->uses_default_configuration |= searches && function->provolatile == PROVOLATILE_STABLE;
}

static bool
visit_function(Oid function, void *arg)
{
	DependencyWalk *walk = arg;
	HeapTuple row = is_first_visit(&walk->functions, function) ? SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function)) : NULL;
	Form_pg_proc form;

	check_stack_depth();
	if (!HeapTupleIsValid(row))
		return false;
	form = (Form_pg_proc) GETSTRUCT(row);
	note_text_search(walk, form);
	walk->makes_json |= form->provolatile == PROVOLATILE_STABLE && (form->prorettype == JSONOID || form->prorettype == JSONBOID);
	if (function >= FirstNormalObjectId)
		visit_user_function(walk, row);
	return false;
}

static void
visit_sort_clauses(DependencyWalk *walk, List *clauses)
{
	ListCell *cell;

	foreach(cell, clauses)
	{
		visit_operator(walk, lfirst_node(SortGroupClause, cell)->eqop);
		visit_operator(walk, lfirst_node(SortGroupClause, cell)->sortop);
	}
}

/* The parts of a query that PostgreSQL's walker leaves out. */
static void
visit_query(DependencyWalk *walk, const Query *query)
{
	ListCell *cell;

	visit_sort_clauses(walk, query->groupClause);
	visit_sort_clauses(walk, query->distinctClause);
	visit_sort_clauses(walk, query->sortClause);
	foreach(cell, query->windowClause)
	{
		const WindowClause *window = lfirst(cell);

		visit_sort_clauses(walk, window->partitionClause);
		visit_sort_clauses(walk, window->orderClause);
		visit_function(window->startInRangeFunc, walk);
		visit_function(window->endInRangeFunc, walk);
	}
}

static void
visit_value(DependencyWalk *walk, const Node *node, bool is_built)
{
	Oid type = exprType(node);

	visit_type(walk, type, is_built);
	(void) is_first_visit(&walk->collations, exprCollation(node));
	if (!is_text_search_name(type))
		return;
	if (!IsA(node, Const))
		walk->chooses_text_search = true;
	else if (!((const Const *) node)->constisnull)
		(void) is_first_visit(type == REGCONFIGOID ? &walk->configurations : &walk->dictionaries,
							  DatumGetObjectId(((const Const *) node)->constvalue));
}

static void
visit_built_types(DependencyWalk *walk, List *types)
{
	ListCell *cell;

	foreach(cell, types)
		visit_type(walk, lfirst_oid(cell), true);
}

static bool
visit_node(Node *node, void *arg)
{
	DependencyWalk *walk = arg;

	if (walk->in_body && is_clock_node(node))
		note_clock(walk);
	switch (nodeTag(node))
	{
		case T_Query:
			visit_query(walk, (Query *) node);
			break;
		case T_SortGroupClause:
			visit_sort_clauses(walk, list_make1(node));
			break;
		case T_SetOperationStmt:
			visit_sort_clauses(walk, ((SetOperationStmt *) node)->groupClauses);
			break;
		case T_RangeTblEntry:
			if (walk->in_body && ((RangeTblEntry *) node)->rtekind == RTE_RELATION)
				visit_relation(walk, ((RangeTblEntry *) node)->relid);
			break;
		case T_RangeTblFunction:
			visit_built_types(walk, ((RangeTblFunction *) node)->funccoltypes);
			break;
		case T_TableFunc:
			visit_built_types(walk, ((TableFunc *) node)->coltypes);
			break;
		case T_OpExpr:
			visit_operator(walk, ((OpExpr *) node)->opno);
			break;
		case T_ScalarArrayOpExpr:
			visit_operator(walk, ((ScalarArrayOpExpr *) node)->opno);
			break;
		case T_Var:
		case T_Const:
		case T_CollateExpr:
		case T_FieldSelect:
		case T_RelabelType:
		case T_SubscriptingRef:
			visit_value(walk, node, false);
			break;
		case T_FuncExpr:
		case T_CoerceToDomain:
		case T_CoerceViaIO:
		case T_RowExpr:
#if PG_VERSION_NUM >= 170000
		case T_JsonExpr:
#endif
			visit_value(walk, node, true);
			break;
#if PG_VERSION_NUM >= 160000
		case T_JsonConstructorExpr:
			walk->makes_json = true;
			break;
#endif
		default:
			break;
	}
	check_functions_in_node(node, visit_function, walk);
	return false;
}

/* May a body that is a string use this operator or cast, which is between these two types? */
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
			visit_operator(walk, operator);
	}
}

/* A string body finds its casts when it runs, and to_json() finds those of users' types to json. */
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
			is_first_visit(&walk->casts, cast->oid))
		{
			add_number(walk, cast->oid, cast->castfunc);
			visit_function(cast->castfunc, walk);
		}
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

/* Each operator or cast can lead to a function, and that to types which make others plausible. */
static void
visit_candidates(DependencyWalk *walk)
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

static void
add_text_search(DependencyWalk *walk)
{
	TextSearchDigest named = {0};
	TextSearchDigest all = {0};
	ListCell *cell;

	if (!walk->uses_text_search && !walk->uses_default_configuration)
		return;
	if (walk->uses_default_configuration)
		(void) is_first_visit(&walk->configurations, getTSCurrentConfig(false));
	foreach(cell, list_union_oid(walk->configurations, walk->candidate_configurations))
		textsearch_add_configuration(&named, lfirst_oid(cell));
	foreach(cell, list_union_oid(walk->dictionaries, walk->candidate_dictionaries))
		textsearch_add_dictionary(&named, lfirst_oid(cell));
	if (walk->chooses_text_search || walk->has_string_body)
	{
		textsearch_add_configuration(&all, InvalidOid);
		textsearch_add_dictionary(&all, InvalidOid);
	}
	*walk->digest += named.definitions;
	walk->found.precautions += named.versions + all.definitions + all.versions;
}

static void
add_domain_constraints(DependencyWalk *walk, Oid domain)
{
	Relation catalog = table_open(ConstraintRelationId, AccessShareLock);
	ScanKeyData condition;
	SysScanDesc scan;
	HeapTuple row;

	add_number(walk, domain, DatumGetBool(GetSysCacheOid1(TYPEOID, Anum_pg_type_typnotnull, ObjectIdGetDatum(domain))));
	ScanKeyInit(&condition, Anum_pg_constraint_contypid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(domain));
	scan = systable_beginscan(catalog, ConstraintTypidIndexId, true, NULL, 1, &condition);
	while ((row = systable_getnext(scan)) != NULL)
		visit_stored_tree(walk, add_text_column(walk, domain, CONSTROID, row, Anum_pg_constraint_conbin));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

static void
add_attributes(DependencyWalk *walk, Oid type)
{
	Oid relid = get_typ_typrelid(type);
	HeapTuple row;

	walk->found.relations = lappend_oid(walk->found.relations, relid);
	for (AttrNumber attno = 1; (row = SearchSysCache2(ATTNUM, ObjectIdGetDatum(relid), Int16GetDatum(attno))) != NULL; attno++)
	{
		Form_pg_attribute attribute = (Form_pg_attribute) GETSTRUCT(row);

		add_string(walk, type, psprintf("%d %s %u %d %u", attno, NameStr(attribute->attname), attribute->atttypid, attribute->atttypmod, attribute->attcollation));
		ReleaseSysCache(row);
	}
}

static void
add_labels(DependencyWalk *walk, Oid type)
{
	CatCList *rows = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));

	for (int i = 0; i < rows->n_members; i++)
	{
		Form_pg_enum label = (Form_pg_enum) GETSTRUCT(&rows->members[i]->tuple);

		add_string(walk, label->oid, NameStr(label->enumlabel));
	}
	ReleaseSysCacheList(rows);
}

/* A domain's constraints can add to the list while it is walked. */
static void
add_built_types(DependencyWalk *walk, List *known_enums)
{
	for (int i = 0; i < list_length(walk->built_types); i++)
	{
		Oid type = list_nth_oid(walk->built_types, i);
		char kind = get_typtype(type);

		if (kind == TYPTYPE_DOMAIN)
		{
			add_domain_constraints(walk, type);
			visit_candidates(walk);
		}
		else if (kind == TYPTYPE_COMPOSITE)
			add_attributes(walk, type);
		else if (kind == TYPTYPE_ENUM && !list_member_oid(known_enums, type))
			add_labels(walk, type);
	}
}

/* ALTER COLLATION ... REFRESH VERSION says that the library now orders strings differently. */
static void
add_collation_versions(DependencyWalk *walk)
{
	ListCell *cell;

	foreach(cell, walk->collations)
	{
		HeapTuple row = SearchSysCacheCopy1(COLLOID, ObjectIdGetDatum(lfirst_oid(cell)));

		if (HeapTupleIsValid(row))
			(void) add_text_column(walk, lfirst_oid(cell), COLLOID, row, Anum_pg_collation_collversion);
	}
}

Dependencies
dependencies_find(const void *node, List *known_enums)
{
	DependencyWalk walk = {.path = callees_visible_schemas()};

	walk.digest = &walk.found.definitions;
	expr_any(node, visit_node, &walk);
	visit_candidates(&walk);
	add_text_search(&walk);

	/* A type can get a cast to json later, and a digest that was zero would not tell that it has changed. */
	if (walk.makes_json && walk.found.types != NIL)
		walk.found.definitions++;

	walk.digest = &walk.found.precautions;
	add_built_types(&walk, known_enums);
	add_collation_versions(&walk);
	return walk.found;
}
