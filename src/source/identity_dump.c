/*
 * identity_dump.c
 *	  Carry the sources' own replica identities through a dump.
 *
 * A dump records REPLICA IDENTITY FULL, which would pass for the owner's choice
 * ever after.  So each consumer has a label that names its sources with the
 * identities that they had, and a restore gives those back.  A label on the
 * source itself would keep a dump of the application's tables alone from
 * loading into a server without the library.
 *
 * An identity index needs none of this: it keeps its mark, which is dumped.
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
#include "catalog/access.h"
#include "catalog/label.h"
#include "catalog/private_table.h"
#include "catalog/restore.h"
#include "changelog/offset.h"
#include "source/identity_dump.h"
#include "source/replica_identity.h"
#include "util/run_utility.h"

#define PROVIDER "dynamic_tables_identities"

/* A table that the restore gave REPLICA IDENTITY FULL, or what a label says of one. */
typedef struct Mention
{
	NameData identity; /* in a label */
	Oid relid;		   /* the table; or the consumer that has the label */
	List *ancestors;   /* of the table, so far */
	char name[FLEXIBLE_ARRAY_MEMBER];
} Mention;

/*
 * What this session's restore has brought so far, in TopMemoryContext.  A label
 * can come before a partition that it names, and a table that the restore did
 * not make is left alone.
 */
static List *made_full;
static List *claimed;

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
			label_append(&label, "", access_qualified_name(source), former == REPLICA_IDENTITY_DEFAULT ? "DEFAULT" : "NOTHING");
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

/* Only writers of the label take this lock, so a refresh under way does not keep a rename from writing it. */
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

static void
remember(List **list, Oid relid, const char *name, const char *identity)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	Mention *mention = palloc(offsetof(Mention, name) + strlen(name) + 1);

	mention->relid = relid;
	mention->ancestors = NIL;
	namestrcpy(&mention->identity, identity);
	strlcpy(mention->name, name, strlen(name) + 1);
	*list = lappend(*list, mention);
	MemoryContextSwitchTo(caller);
}

/* Anyone can write a label on a relation of their own, and name any table in it. */
static bool
is_trusted(const Mention *claim, const Mention *table)
{
	Oid owner = access_owner(claim->relid);
	ListCell *cell;

	if (!OidIsValid(owner) || !OidIsValid(access_owner(table->relid)))
		return false;
	foreach(cell, table->ancestors)
		if (access_may_track(lfirst_oid(cell), owner))
			return true;
	return access_may_track(table->relid, owner);
}

/* Both parts go into a statement: the name is one that we quoted, and check_label() knows the value. */
static bool
give_back(const Mention *table, const Mention *claim)
{
	if (strcmp(table->name, claim->name) != 0 || !is_trusted(claim, table))
		return false;
	made_full = list_delete_ptr(made_full, unconstify(Mention *, table));
	run_utility_sql(psprintf("ALTER TABLE ONLY %s REPLICA IDENTITY %s", access_qualified_name(table->relid),
							 NameStr(claim->identity)));
	return true;
}

/* Whoever may track one of its ancestors is trusted with the table, so look through the claims again. */
static void
follow_restore(Mention *table, List *ancestors)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	ListCell *cell;

	table->ancestors = list_concat_unique_oid(table->ancestors, ancestors);
	MemoryContextSwitchTo(caller);
	foreach(cell, claimed)
	{
		if (give_back(table, lfirst(cell)))
		{
			claimed = list_delete_cell(claimed, cell);
			return;
		}
	}
}

static void
follow_label(Oid consumer, DefElem *member)
{
	ListCell *cell;

	remember(&claimed, consumer, member->defname, defGetString(member));
	foreach(cell, made_full)
	{
		if (give_back(lfirst(cell), llast(claimed)))
		{
			claimed = list_delete_last(claimed);
			return;
		}
	}
}

void
identity_dump_follow_change(Oid relid, List *ancestors)
{
	identity_dump_record_consumers(relid);
	if (!restore_is_own() || !tracking_identity_is_full(relid) || tracking_is_on(relid))
		return;
	remember(&made_full, relid, access_qualified_name(relid), "");
	follow_restore(llast(made_full), ancestors);
}

void
identity_dump_follow_attach(List *members, List *ancestors)
{
	ListCell *cell;

	foreach(cell, members)
		identity_dump_record_consumers(lfirst_oid(cell));
	foreach(cell, restore_is_own() ? list_copy(made_full) : NIL)
		if (list_member_oid(members, ((Mention *) lfirst(cell))->relid))
			follow_restore(lfirst(cell), ancestors);
}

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
			follow_label(object->objectId, lfirst(cell));
	}
}

void
identity_dump_register_provider(void)
{
	register_label_provider(PROVIDER, check_label);
}
