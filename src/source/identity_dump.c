/*
 * identity_dump.c
 *	  Carry the sources' own replica identities through a dump.
 *
 * A dump records a tracked table's REPLICA IDENTITY FULL, which after a restore would pass
 * for the owner's choice.  So each consumer has a security label that names its sources
 * with their own identities, and a restore gives those back.  The label is not on the
 * source itself, since a dump of the application's tables alone would then not load into a
 * server without the library.
 *
 * A restore brings two things in either order: the statement that makes a table FULL, and
 * a label's entry for that table, here called a "claim".  The session remembers whichever
 * comes first, and acts when it has both.
 *
 * REPLICA IDENTITY USING INDEX needs none of this: the index keeps its indisreplident,
 * which is dumped.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "catalog/pg_seclabel.h"
#include "commands/defrem.h"
#include "commands/seclabel.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "capture/tracking.h"
#include "catalog/label.h"
#include "catalog/private_table.h"
#include "catalog/relation.h"
#include "catalog/restore.h"
#include "catalog/tracking_privilege.h"
#include "changelog/offset.h"
#include "source/identity_dump.h"
#include "source/replica_identity.h"
#include "util/run_utility.h"

#define PROVIDER "dynamic_tables_identities"

/* A table that the restore has given REPLICA IDENTITY FULL, or a claim. */
typedef struct RestoreEntry
{
	NameData identity; /* of a claim: DEFAULT or NOTHING */
	Oid relid;		   /* the table; or, for a claim, the consumer that has the label */
	List *ancestors;   /* of a table: the OIDs of the tables above it so far */
	char name[FLEXIBLE_ARRAY_MEMBER];
} RestoreEntry;

/*
 * The RestoreEntries that this session's restore has brought and that are not yet matched,
 * in TopMemoryContext.  A claim for a table that the restore did not make FULL is never
 * matched, so that table is left alone.
 */
static List *full_tables;
static List *claims;

/* The label that a consumer should have now, or NULL if it needs none. */
static char *
wanted_label(Oid consumer)
{
	StringInfoData label;
	ListCell *cell;

	initStringInfo(&label);
	foreach(cell, offset_read_all(consumer))
	{
		Oid source = ((LogOffset *) lfirst(cell))->source;
		char former = tracking_former_identity(source);

		if ((former == REPLICA_IDENTITY_DEFAULT || former == REPLICA_IDENTITY_NOTHING) && get_rel_name(source) != NULL)
			label_append(&label, "", relation_qualified_name(source), former == REPLICA_IDENTITY_DEFAULT ? "DEFAULT" : "NOTHING");
	}
	return label_finish(&label);
}

static bool
is_up_to_date(const ObjectAddress *consumer)
{
	const char *stored = GetSecurityLabel(consumer, PROVIDER);
	const char *wanted = wanted_label(consumer->objectId);

	return stored == NULL || wanted == NULL ? stored == wanted : strcmp(stored, wanted) == 0;
}

/*
 * Only writers of the label take this lock, so a running refresh does not keep a rename
 * from updating the label.
 */
static bool
try_lock_label(Oid consumer)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, SecLabelRelationId, consumer, 0);
	if (LockAcquire(&tag, ExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	AcceptInvalidationMessages();
	return true;
}

void
identity_dump_record(Oid consumer)
{
	ObjectAddress address = {RelationRelationId, consumer, 0};

	if (is_up_to_date(&address) || !ConditionalLockRelationOid(consumer, AccessShareLock) ||
		!try_lock_label(consumer) || get_rel_name(consumer) == NULL)
		return;
	SetSecurityLabel(&address, PROVIDER, wanted_label(consumer));
	CommandCounterIncrement();
}

void
identity_dump_record_consumers(Oid source)
{
	ListCell *cell;

	foreach(cell, OidIsValid(source) ? offset_list_consumers(source) : NIL)
		identity_dump_record(lfirst_oid(cell));
}

void
identity_dump_record_all(void)
{
	List *consumers = list_concat(private_table_keys(PRIVATE_OFFSETS), label_objects(RelationRelationId, PROVIDER));
	ListCell *cell;

	list_sort(consumers, list_oid_cmp);
	list_deduplicate_oid(consumers);
	foreach(cell, consumers)
		identity_dump_record(lfirst_oid(cell));
}

void
identity_dump_erase_all(void)
{
	ListCell *cell;

	foreach(cell, label_objects(RelationRelationId, PROVIDER))
	{
		ObjectAddress address = {RelationRelationId, lfirst_oid(cell), 0};

		SetSecurityLabel(&address, PROVIDER, NULL);
	}
	CommandCounterIncrement();
}

/* Append a new RestoreEntry to a list. */
static void
remember(List **list, Oid relid, const char *name, const char *identity)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	RestoreEntry *entry = palloc(offsetof(RestoreEntry, name) + strlen(name) + 1);

	entry->relid = relid;
	entry->ancestors = NIL;
	namestrcpy(&entry->identity, identity);
	strlcpy(entry->name, name, strlen(name) + 1);
	*list = lappend(*list, entry);
	MemoryContextSwitchTo(caller);
}

/*
 * Anyone can write a label on a relation of their own, and name any table in it.  So a
 * claim counts only if the consumer's owner may track the table or one of its ancestors.
 */
static bool
is_trusted(const RestoreEntry *claim, const RestoreEntry *table)
{
	Oid owner = relation_owner(claim->relid);
	ListCell *cell;

	if (!OidIsValid(owner) || !OidIsValid(relation_owner(table->relid)))
		return false;
	foreach(cell, table->ancestors)
		if (tracking_privilege_is_held(lfirst_oid(cell), owner))
			return true;
	return tracking_privilege_is_held(table->relid, owner);
}

/*
 * If the claim is for this table and is trusted, give the table the claimed identity,
 * forget the table, and return true.  The statement is safe to build: we quote the name,
 * and check_label() has checked the identity.
 */
static bool
apply_claim(const RestoreEntry *table, const RestoreEntry *claim)
{
	if (strcmp(table->name, claim->name) != 0 || !is_trusted(claim, table))
		return false;
	full_tables = list_delete_ptr(full_tables, unconstify(RestoreEntry *, table));
	run_utility_sql(psprintf("ALTER TABLE ONLY %s REPLICA IDENTITY %s", relation_qualified_name(table->relid),
							 NameStr(claim->identity)));
	return true;
}

/*
 * Look for a claim that applies to a table.  This is repeated whenever the table gains
 * ancestors, since those may make a claim trusted.
 */
static void
match_table(RestoreEntry *table, List *ancestors)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	ListCell *cell;

	table->ancestors = list_concat_unique_oid(table->ancestors, ancestors);
	MemoryContextSwitchTo(caller);
	foreach(cell, claims)
	{
		if (apply_claim(table, lfirst(cell)))
		{
			claims = list_delete_cell(claims, cell);
			return;
		}
	}
}

/* Apply one entry of a consumer's label, or remember it for a table that is yet to come. */
static void
match_claim(Oid consumer, DefElem *option)
{
	ListCell *cell;

	remember(&claims, consumer, option->defname, defGetString(option));
	foreach(cell, full_tables)
	{
		if (apply_claim(lfirst(cell), llast(claims)))
		{
			claims = list_delete_last(claims);
			return;
		}
	}
}

void
identity_dump_follow_change(Oid relid, List *ancestors)
{
	identity_dump_record_consumers(relid);
	if (!restore_is_own() || !replica_identity_is_full(relid) || tracking_is_on(relid))
		return;
	remember(&full_tables, relid, relation_qualified_name(relid), "");
	match_table(llast(full_tables), ancestors);
}

void
identity_dump_follow_attach(List *partitions, List *ancestors)
{
	ListCell *cell;

	foreach(cell, partitions)
		identity_dump_record_consumers(lfirst_oid(cell));
	foreach(cell, restore_is_own() ? list_copy(full_tables) : NIL)
		if (list_member_oid(partitions, ((RestoreEntry *) lfirst(cell))->relid))
			match_table(lfirst(cell), ancestors);
}

/* The provider's check of a SECURITY LABEL statement, which is also how we see the labels of a restore. */
static void
check_label(const ObjectAddress *object, const char *label)
{
	ListCell *cell;

	if (object->classId != RelationRelationId || object->objectSubId != 0)
		label_refuse("Only a relation can have one.");
	foreach(cell, label != NULL ? label_parse(label) : NIL)
	{
		const char *identity = defGetString(lfirst(cell));

		if (strcmp(identity, "DEFAULT") != 0 && strcmp(identity, "NOTHING") != 0)
			label_refuse(psprintf("\"%s\" is unexpected.", identity));
		if (restore_is_own())
			match_claim(object->objectId, lfirst(cell));
	}
}

void
identity_dump_register_provider(void)
{
	register_label_provider(PROVIDER, check_label);
}
