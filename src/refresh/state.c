/*
 * state.c
 *	  The relations that hold a dynamic table's operator state.
 *
 * A store is a materialized view with a query that yields nothing, because no
 * publication carries one and no statement writes to one.  It belongs to the
 * bootstrap superuser, and is a member of the extension, which keeps it out of
 * dumps.
 *
 * A DROP that cascades to a member goes on to drop the whole extension.  So
 * nothing may lead to a store: it is tied to its table by name alone, and only
 * its single columns depend on their types.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/unpublished.h"
#include "compat.h"
#include "internals/private_matview.h"
#include "refresh/state.h"
#include "refresh/state_statistics.h"

#define STORE_OWNER BOOTSTRAP_SUPERUSERID

typedef struct SavedUser
{
	Oid id;
	int security;
} SavedUser;

static SavedUser
become_store_owner(void)
{
	SavedUser saved;

	GetUserIdAndSecContext(&saved.id, &saved.security);
	SetUserIdAndSecContext(STORE_OWNER, saved.security | SECURITY_LOCAL_USERID_CHANGE |
											SECURITY_RESTRICTED_OPERATION);
	return saved;
}

static Oid
store_schema(bool missing_ok)
{
	return get_namespace_oid("dynamic_tables_state", missing_ok);
}

static char *
store_name(Oid table, int number)
{
	return psprintf("state_%u_%d", table, number);
}

Oid
state_owner_of(Oid relid)
{
	const char *name = get_rel_namespace(relid) == store_schema(true) ? get_rel_name(relid) : NULL;

	return name != NULL && strncmp(name, "state_", strlen("state_")) == 0 ? atooid(name + strlen("state_")) : InvalidOid;
}

static List *
stores_of(Oid table)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	Oid schema = store_schema(true);
	List *stores = NIL;
	NameData bounds[2];
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	/* A colon sorts just after the digits. */
	namestrcpy(&bounds[0], store_name(table, 0));
	namestrcpy(&bounds[1], psprintf("state_%u_:", table));
	ScanKeyInit(&keys[0], Anum_pg_class_relname, BTGreaterEqualStrategyNumber, F_NAMEGE,
				NameGetDatum(&bounds[0]));
	ScanKeyInit(&keys[1], Anum_pg_class_relname, BTLessStrategyNumber, F_NAMELT,
				NameGetDatum(&bounds[1]));
	scan = systable_beginscan(catalog, ClassNameNspIndexId, true, NULL, lengthof(keys), keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_class form = (Form_pg_class) GETSTRUCT(tuple);

		if (form->relnamespace == schema && form->relkind == RELKIND_MATVIEW)
			stores = lappend_oid(stores, form->oid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return stores;
}

static void
drop_store(Oid store)
{
	ObjectAddress address;

	LockRelationOid(store, AccessExclusiveLock);
	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(store)))
		return;
	ObjectAddressSet(address, RelationRelationId, store);
	performDeletion(&address, DROP_CASCADE,
					PERFORM_DELETION_INTERNAL | PERFORM_DELETION_QUIETLY |
						PERFORM_DELETION_SKIP_EXTENSIONS);
}

void
state_drop_all(Oid table)
{
	ListCell *cell;

	foreach(cell, stores_of(table))
		drop_store(lfirst_oid(cell));
	CommandCounterIncrement();
}

static HeapTuple
copy_class_row(Oid relid)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	return tuple;
}

/* The privileges that a table's stores should have. */
static Acl *
store_privileges(HeapTuple table_row)
{
	AclItem reader = {
		.ai_grantee = ((Form_pg_class) GETSTRUCT(table_row))->relowner,
		.ai_grantor = STORE_OWNER,
	};

	ACLITEM_SET_PRIVS_GOPTIONS(reader, ACL_SELECT, ACL_NO_RIGHTS);
	return aclupdate(acldefault(OBJECT_TABLE, STORE_OWNER), &reader, ACL_MODECHG_ADD, STORE_OWNER,
					 DROP_RESTRICT);
}

Oid
state_create(Oid table, const DeltaStateSpec *spec)
{
	SavedUser caller = become_store_owner();
	Oid store = private_matview_create(store_name(table, spec->number), store_schema(false), spec->desc,
									   store_privileges(copy_class_row(table)), get_extension_oid("dynamic_tables", false));

	unpublished_mark(store, true);
	state_statistics_conceal(store);

	SetUserIdAndSecContext(caller.id, caller.security);
	return store;
}

static void
create_index(Oid store, TupleDesc columns, const DeltaStateIndex *index)
{
	IndexStmt *statement = makeNode(IndexStmt);
	IndexElem *element = makeNode(IndexElem);

	element->name = NameStr(TupleDescAttr(columns, index->column - 1)->attname);
	statement->accessMethod = index->use_hash ? "hash" : "btree";
	statement->indexParams = list_make1(element);
	compat_define_index(store, statement);
	CommandCounterIncrement();
}

void
state_index(const DeltaStateSpec *spec, Oid store)
{
	SavedUser caller = become_store_owner();
	ListCell *cell;

	CommandCounterIncrement();
	foreach(cell, spec->indexes)
		create_index(store, spec->desc, lfirst(cell));
	state_statistics_update(store);
	SetUserIdAndSecContext(caller.id, caller.security);
}

/* Was a store made for someone who no longer owns its table? */
static bool
has_former_owner(Oid table, Oid store)
{
	HeapTuple table_row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(table));
	HeapTuple store_row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(store));
	Datum privileges;
	bool isnull;

	if (!HeapTupleIsValid(table_row) || !HeapTupleIsValid(store_row))
		return false;
	privileges = SysCacheGetAttr(RELOID, store_row, Anum_pg_class_relacl, &isnull);
	return isnull || !aclequal(DatumGetAclP(privileges), store_privileges(table_row));
}

void
state_follow_owner(Oid table)
{
	List *stores = stores_of(table);

	if (stores != NIL && has_former_owner(table, linitial_oid(stores)))
		state_drop_all(table);
}

Oid
state_find(Oid table, int number)
{
	Oid store = get_relname_relid(store_name(table, number), store_schema(false));
	SavedUser caller;

	if (!OidIsValid(store) || has_former_owner(table, store))
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("operator state of dynamic table \"%s\" is missing", get_rel_name(table))));
	caller = become_store_owner();
	state_statistics_update(store);
	SetUserIdAndSecContext(caller.id, caller.security);
	return store;
}

int64
state_bytes(Oid table)
{
	int64 bytes = 0;
	ListCell *cell;

	foreach(cell, stores_of(table))
	{
		Oid store = lfirst_oid(cell);

		/* Monitoring does not wait for a rebuild. */
		if (!ConditionalLockRelationOid(store, AccessShareLock))
			continue;
		if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(store)))
			bytes += DatumGetInt64(DirectFunctionCall1(pg_total_relation_size, ObjectIdGetDatum(store)));
		UnlockRelationOid(store, AccessShareLock);
	}
	return bytes;
}
