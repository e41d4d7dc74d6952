/*
 * guc_table.c
 *	  List this process's settings, and make a placeholder read as unset.
 *
 * This is the only file that touches PostgreSQL's own table of settings.  A
 * placeholder is the entry of a setting, such as app.tenant, that no loaded library
 * defines.  It is hidden by emptying its name in place, so that no lookup finds it.
 * It stays in the table, where a rollback still restores its value.
 *
 * Why it is needed: a query must give the same rows whichever session refreshes it.
 * pg_settings does not list placeholders, and nothing removes one: after RESET,
 * current_setting(name, true) returns '' where a new session returns NULL.
 *
 * What would break it: another layout of the structs in guc_tables.h, another order
 * or hash function of the table, names that are not allocated one by one, or a cache
 * of lookups by name.
 *
 * Test: test/t/143_callers_settings.pl.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/guc_tables.h"
#include "utils/memutils.h"

#include "internals/guc_table.h"

typedef struct config_generic GucVariable;

/* A placeholder whose name has been emptied.  These are in TopMemoryContext. */
typedef struct HiddenPlaceholder
{
	GucVariable *variable;
	SubTransactionId subtransaction;  /* the one that hid it */
	char name[FLEXIBLE_ARRAY_MEMBER]; /* its real name */
} HiddenPlaceholder;

static List *hidden; /* HiddenPlaceholder, oldest first */

/*
 * Each HiddenPlaceholder whose name was set while it was hidden.  That makes a second entry
 * in the table, which stays for good, so such a name is not hidden again.
 */
static List *set_while_hidden;

#if PG_VERSION_NUM >= 160000

static GucVariable **
all_variables(int *count)
{
	return get_guc_variables(count);
}

static GucVariable *
find_variable(const char *name)
{
	return find_option(name, false, true, ERROR);
}

/*
 * PostgreSQL links the variables that something has set into a ring, whose head
 * it does not export.  The head is the one member that lies in no variable.
 */
static const dlist_node *
find_head_of_set_variables(void)
{
	int count;
	GucVariable **variables = all_variables(&count);

	for (const dlist_node *node = &find_variable("config_file")->nondef_link;; node = node->next)
	{
		bool is_in_variable = false;

		for (int i = 0; i < count; i++)
			is_in_variable |= node == &variables[i]->nondef_link;
		if (!is_in_variable)
			return node;
	}
}

/* all_variables() sorts the table, which is too slow for each refresh. */
static List *
set_variables(void)
{
	static const dlist_node *head;
	List *variables = NIL;

	if (head == NULL)
		head = find_head_of_set_variables();
	for (dlist_node *node = head->next; node != head; node = node->next)
		variables = lappend(variables, dlist_container(GucVariable, nondef_link, node));
	return variables;
}

/* The table is a hash table, whose entries remember their hash values. */
static void
restore_order(void)
{
}

#else

#define guc_free free

static GucVariable **
all_variables(int *count)
{
	*count = GetNumConfigOptions();
	return get_guc_variables();
}

static List *
set_variables(void)
{
	int count;
	GucVariable **all = all_variables(&count);
	List *variables = NIL;

	for (int i = 0; i < count; i++)
		if (all[i]->source != PGC_S_DEFAULT)
			variables = lappend(variables, all[i]);
	return variables;
}

/* The table is an array in this order, which PostgreSQL searches by bisection. */
static int
compare_variables(const void *a, const void *b)
{
	const char *left = (*(GucVariable *const *) a)->name;
	const char *right = (*(GucVariable *const *) b)->name;

	for (; *left != '\0' && *right != '\0'; left++, right++)
	{
		int difference = (char) pg_ascii_tolower(*left) - (char) pg_ascii_tolower(*right);

		if (difference != 0)
			return difference;
	}
	return (*left != '\0') - (*right != '\0');
}

static GucVariable *
find_variable(const char *name)
{
	GucVariable wanted = {.name = name};
	const GucVariable *key = &wanted;
	GucVariable **found = bsearch(&key, get_guc_variables(), GetNumConfigOptions(), sizeof(GucVariable *), compare_variables);

	return found != NULL ? *found : NULL;
}

static void
restore_order(void)
{
	qsort(get_guc_variables(), GetNumConfigOptions(), sizeof(GucVariable *), compare_variables);
}

#endif

static bool
is_placeholder(const GucVariable *variable)
{
	return (variable->flags & GUC_CUSTOM_PLACEHOLDER) != 0;
}

/* Loading a library frees the placeholders of its settings, so callers get no pointer into the table. */
static GucFacts *
copy_facts(const GucVariable *variable)
{
	GucFacts *facts = palloc(sizeof(GucFacts));

	*facts = (GucFacts){pstrdup(variable->name), variable->context, variable->source, variable->reset_source,
						is_placeholder(variable)};
	return facts;
}

GucFacts *
guc_table_find(const char *name)
{
	const GucVariable *variable = name[0] != '\0' ? find_variable(name) : NULL;

	return variable != NULL ? copy_facts(variable) : NULL;
}

List *
guc_table_list(void)
{
	int count;
	GucVariable **variables = all_variables(&count);
	List *list = NIL;

	for (int i = 0; i < count; i++)
		if (variables[i]->name[0] != '\0')
			list = lappend(list, copy_facts(variables[i]));
	return list;
}

List *
guc_table_list_custom(void)
{
	List *list = NIL;
	ListCell *cell;

	foreach(cell, set_variables())
	{
		const GucVariable *variable = lfirst(cell);

		if (variable->group == CUSTOM_OPTIONS && variable->name[0] != '\0')
			list = lappend(list, copy_facts(variable));
	}
	return list;
}

const char *
guc_table_boot_value(const char *name)
{
	GucVariable *variable = find_variable(name);

	if (variable == NULL || is_placeholder(variable))
		return NULL;
	switch (variable->vartype)
	{
		case PGC_BOOL:
			return ((struct config_bool *) variable)->boot_val ? "on" : "off";
		case PGC_INT:
			return psprintf("%d", ((struct config_int *) variable)->boot_val);
		case PGC_REAL:
			return psprintf("%.17g", ((struct config_real *) variable)->boot_val);
		case PGC_ENUM:
			return config_enum_lookup_by_value((struct config_enum *) variable, ((struct config_enum *) variable)->boot_val);
		case PGC_STRING:
			return ((struct config_string *) variable)->boot_val;
	}
	pg_unreachable();
}

/* A library that is loaded later would reject an empty string, but takes NULL to mean its default. */
void
guc_table_clear(const char *name)
{
	struct config_string *placeholder = (struct config_string *) find_variable(name);

	Assert(is_placeholder(&placeholder->gen));
	if (set_config_option(name, "", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, ERROR, false) <= 0)
		elog(ERROR, "could not clear setting \"%s\"", name);
	guc_free(*placeholder->variable);
	*placeholder->variable = NULL;
}

/* The placeholder also becomes internal, so that parallel workers do not get it and RESET ALL leaves it alone. */
static void
erase_name(GucVariable *variable)
{
	Assert(is_placeholder(variable));
	unconstify(char *, variable->name)[0] = '\0';
	variable->context = PGC_INTERNAL;
}

/* A library has defined the setting meanwhile, and could not see the session's value to take it over. */
static void
pass_value_to_library(const HiddenPlaceholder *entry)
{
	const GucVariable *old = entry->variable;
	const char *value = *((const struct config_string *) old)->variable;
	bool is_local = old->stack != NULL && old->stack->state != GUC_SET;

	if (value != NULL)
		(void) set_config_option_ext(entry->name, value, old->scontext, old->source, old->srole,
									 is_local ? GUC_ACTION_LOCAL : GUC_ACTION_SET, true, WARNING, false);
}

/* Give the last hidden placeholder its name back, unless a library has taken that name meanwhile. */
static void
reveal_newest(bool is_abort)
{
	HiddenPlaceholder *entry = llast(hidden);
	GucVariable *namesake = find_variable(entry->name);
	MemoryContext caller;

	hidden = list_delete_last(hidden);
	if (namesake != NULL && !is_placeholder(namesake))
	{
		if (!is_abort)
			pass_value_to_library(entry);
		pfree(entry);
		return;
	}

	if (namesake != NULL)
		erase_name(namesake);
	unconstify(char *, entry->variable->name)[0] = entry->name[0];
	entry->variable->context = PGC_USERSET;
	restore_order();

	caller = MemoryContextSwitchTo(TopMemoryContext);
	if (namesake != NULL)
		set_while_hidden = lappend(set_while_hidden, entry);
	else
		pfree(entry);
	MemoryContextSwitchTo(caller);
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	while (hidden != NIL)
		reveal_newest(true);
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId own, SubTransactionId parent, void *arg)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && hidden != NIL && ((HiddenPlaceholder *) llast(hidden))->subtransaction >= own)
		reveal_newest(true);
}

void
guc_table_hide(const char *name)
{
	static bool has_callbacks;
	GucVariable *variable = name[0] != '\0' ? find_variable(name) : NULL;
	MemoryContext caller;
	HiddenPlaceholder *entry;
	ListCell *cell;

	if (variable == NULL || !is_placeholder(variable))
		return;
	foreach(cell, set_while_hidden)
		if (strcmp(((HiddenPlaceholder *) lfirst(cell))->name, variable->name) == 0)
			return;
	if (!has_callbacks)
	{
		RegisterXactCallback(on_transaction_event, NULL);
		RegisterSubXactCallback(on_subtransaction_event, NULL);
		has_callbacks = true;
	}

	caller = MemoryContextSwitchTo(TopMemoryContext);
	entry = palloc(offsetof(HiddenPlaceholder, name) + strlen(variable->name) + 1);
	entry->variable = variable;
	entry->subtransaction = GetCurrentSubTransactionId();
	memcpy(entry->name, variable->name, strlen(variable->name) + 1);
	hidden = lappend(hidden, entry);
	MemoryContextSwitchTo(caller);
	erase_name(variable);
	restore_order();
}

int
guc_table_hidden_count(void)
{
	return list_length(hidden);
}

void
guc_table_reveal(int count)
{
	while (list_length(hidden) > count)
		reveal_newest(false);
}
