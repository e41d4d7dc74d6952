/*
 * guc_table.c
 *	  List this process's settings, and make a placeholder read as unset.
 *
 * This is the only file that touches PostgreSQL's own table of settings, which
 * is not a supported interface.  No supported one lists placeholders, and none
 * removes one: after RESET, current_setting(name, true) returns '' where a new
 * session returns NULL.  A query could tell by that who refreshes it.
 *
 * A placeholder is hidden by emptying its name in place, so that no lookup
 * finds it.  It stays in the table, where rollback still restores its value.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/guc_tables.h"
#include "utils/memutils.h"

#include "internals/guc_table.h"

typedef struct config_generic Variable;

typedef struct Hidden
{
	Variable *variable;
	SubTransactionId subtransaction;
	char name[FLEXIBLE_ARRAY_MEMBER];
} Hidden;

static List *hidden; /* Hidden, oldest first */

/*
 * The Hidden whose names were set while they were hidden.  Each time leaves an
 * entry in the table for good, so such a name is not hidden again.
 */
static List *set_while_hidden;

#if PG_VERSION_NUM >= 160000

static Variable **
all_variables(int *count)
{
	return get_guc_variables(count);
}

static Variable *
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
	Variable **variables = all_variables(&count);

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
		variables = lappend(variables, dlist_container(Variable, nondef_link, node));
	return variables;
}

/* The table is a hash table, whose entries remember their hash values. */
static void
restore_order(void)
{
}

#else

#define guc_free free

static Variable **
all_variables(int *count)
{
	*count = GetNumConfigOptions();
	return get_guc_variables();
}

static List *
set_variables(void)
{
	int count;
	Variable **all = all_variables(&count);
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
	const char *left = (*(Variable *const *) a)->name;
	const char *right = (*(Variable *const *) b)->name;

	for (; *left != '\0' && *right != '\0'; left++, right++)
	{
		int difference = (char) pg_ascii_tolower(*left) - (char) pg_ascii_tolower(*right);

		if (difference != 0)
			return difference;
	}
	return (*left != '\0') - (*right != '\0');
}

static Variable *
find_variable(const char *name)
{
	Variable wanted = {.name = name};
	const Variable *key = &wanted;
	Variable **found = bsearch(&key, get_guc_variables(), GetNumConfigOptions(), sizeof(Variable *), compare_variables);

	return found != NULL ? *found : NULL;
}

static void
restore_order(void)
{
	qsort(get_guc_variables(), GetNumConfigOptions(), sizeof(Variable *), compare_variables);
}

#endif

static bool
is_placeholder(const Variable *variable)
{
	return (variable->flags & GUC_CUSTOM_PLACEHOLDER) != 0;
}

/* Loading a library frees the placeholders of its settings, so callers get no pointer into the table. */
static GucFacts *
copy_facts(const Variable *variable)
{
	GucFacts *facts = palloc(sizeof(GucFacts));

	*facts = (GucFacts){pstrdup(variable->name), variable->context, variable->source, variable->reset_source,
						is_placeholder(variable)};
	return facts;
}

GucFacts *
guc_table_find(const char *name)
{
	const Variable *variable = name[0] != '\0' ? find_variable(name) : NULL;

	return variable != NULL ? copy_facts(variable) : NULL;
}

List *
guc_table_list(void)
{
	int count;
	Variable **variables = all_variables(&count);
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
		const Variable *variable = lfirst(cell);

		if (variable->group == CUSTOM_OPTIONS && variable->name[0] != '\0')
			list = lappend(list, copy_facts(variable));
	}
	return list;
}

const char *
guc_table_boot_value(const char *name)
{
	Variable *variable = find_variable(name);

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

/* An internal setting is neither sent to parallel workers nor touched by RESET ALL. */
static void
unlist(Variable *variable)
{
	Assert(is_placeholder(variable));
	unconstify(char *, variable->name)[0] = '\0';
	variable->context = PGC_INTERNAL;
}

/* A library has defined the setting meanwhile, and could not see the session's value to take it over. */
static void
pass_value_to_library(const Hidden *entry)
{
	const Variable *old = entry->variable;
	const char *value = *((const struct config_string *) old)->variable;
	bool is_local = old->stack != NULL && old->stack->state != GUC_SET;

	if (value != NULL)
		(void) set_config_option_ext(entry->name, value, old->scontext, old->source, old->srole,
									 is_local ? GUC_ACTION_LOCAL : GUC_ACTION_SET, true, WARNING, false);
}

static void
reveal_newest(bool is_abort)
{
	Hidden *entry = llast(hidden);
	Variable *namesake = find_variable(entry->name);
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
		unlist(namesake);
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
	while (event == SUBXACT_EVENT_ABORT_SUB && hidden != NIL && ((Hidden *) llast(hidden))->subtransaction >= own)
		reveal_newest(true);
}

void
guc_table_hide(const char *name)
{
	static bool has_callbacks;
	Variable *variable = name[0] != '\0' ? find_variable(name) : NULL;
	MemoryContext caller;
	Hidden *entry;
	ListCell *cell;

	if (variable == NULL || !is_placeholder(variable))
		return;
	foreach(cell, set_while_hidden)
		if (strcmp(((Hidden *) lfirst(cell))->name, variable->name) == 0)
			return;
	if (!has_callbacks)
	{
		RegisterXactCallback(on_transaction_event, NULL);
		RegisterSubXactCallback(on_subtransaction_event, NULL);
		has_callbacks = true;
	}

	caller = MemoryContextSwitchTo(TopMemoryContext);
	entry = palloc(offsetof(Hidden, name) + strlen(variable->name) + 1);
	entry->variable = variable;
	entry->subtransaction = GetCurrentSubTransactionId();
	memcpy(entry->name, variable->name, strlen(variable->name) + 1);
	hidden = lappend(hidden, entry);
	MemoryContextSwitchTo(caller);
	unlist(variable);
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
