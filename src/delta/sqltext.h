/*
 * sqltext.h
 *	  Write expressions as SQL that means the same when it is read back.
 */
#ifndef DT_DELTA_SQLTEXT_H
#define DT_DELTA_SQLTEXT_H

#include "delta/expr.h"

/* Columns are named by this and their id.  A query that uses it is refused. */
#define COLUMN_PREFIX "dt$"

extern int sql_pin_settings(void);
extern void sql_unpin_settings(int level);

extern char *sql_column(int id);
extern char *sql_columns(const Bitmapset *columns);
extern char *sql_relation(Oid relid);
extern char *sql_expr(const DeltaRun *run, const void *expr);
extern char *sql_subquery(const DeltaRun *run, Query *query);
extern char *sql_conjunction(const DeltaRun *run, List *conds);
extern char *sql_sort_keys(const DeltaRun *run, List *order);
extern char *sql_clause(const char *keyword, const char *list);
extern void sql_append(StringInfo list, const char *separator, const char *item);

extern Query *spell_out_operators(Query *query);

#endif
