/*
 * guc_table.h
 *	  List this process's settings, and make a placeholder read as unset.
 */
#ifndef DT_INTERNALS_GUC_TABLE_H
#define DT_INTERNALS_GUC_TABLE_H

#include "nodes/pg_list.h"
#include "utils/guc.h"

/* A copy of what PostgreSQL knows of one setting. */
typedef struct GucFacts
{
	const char *name;
	GucContext context;
	GucSource source;
	GucSource reset_source;
	bool is_placeholder; /* no loaded library defines it */
} GucFacts;

/* NULL if this process has no setting of that name. */
extern GucFacts *guc_table_find(const char *name);

/* GucFacts of all settings, and of the custom ones that something has set. */
extern List *guc_table_list(void);
extern List *guc_table_list_custom(void);

/* The value that a setting has if nothing sets it; NULL for a placeholder. */
extern const char *guc_table_boot_value(const char *name);

/* Leave a placeholder without a value until the current nest level ends.  It reads as ''. */
extern void guc_table_clear(const char *name);

/*
 * Make a placeholder unknown, as if the session had never set it, until
 * guc_table_reveal() is called with an earlier guc_table_hidden_count(), or the
 * current subtransaction aborts.
 */
extern void guc_table_hide(const char *name);
extern int guc_table_hidden_count(void);
extern void guc_table_reveal(int count);

#endif
