/*
 * sqltext.h
 *	  Write expressions as SQL that means the same when it is read back.
 *
 * In a dry run, the functions that take a run write "?" for any expression but a column.
 */
#ifndef DT_DELTA_SQLTEXT_H
#define DT_DELTA_SQLTEXT_H

#include "delta/expr.h"

/*
 * A column's name in SQL is this prefix and its id.  A query that contains the prefix is
 * not incremental.
 */
#define COLUMN_PREFIX "dt$"

/*
 * Fix the settings under which SQL is written and parsed, so that names resolve alike and
 * constants lose nothing.  Statements are planned and run under the query's own settings.
 * Pass the result of the first function, a GUC nesting level, to the second.
 */
extern int sql_pin_settings(void);
extern void sql_unpin_settings(int level);

/* The name of a column, whose id is negative for a probe's; and the names of a set, separated by commas. */
extern char *sql_column(int id);
extern char *sql_columns(const Bitmapset *columns);

/* The quoted and qualified name of a relation. */
extern char *sql_relation(Oid relid);

/* Deparse an expression on columns.  The columns' names have no qualifier. */
extern char *sql_expr(const DeltaRun *run, const void *expr);

/* Deparse a query, in parentheses. */
extern char *sql_subquery(const DeltaRun *run, Query *query);

/* Deparse conditions joined by AND.  Returns "" for none. */
extern char *sql_conjunction(const DeltaRun *run, List *conds);

/* Deparse SortKeys as the list of an ORDER BY, which may come out as "". */
extern char *sql_sort_keys(const DeltaRun *run, List *order);

/* Return " KEYWORD list", or "" if the list is "". */
extern char *sql_clause(const char *keyword, const char *list);

/* Append an item to a list, after the separator unless the item is the first. */
extern void sql_append(StringInfo list, const char *separator, const char *item);

/*
 * Return a copy of the query in which IS DISTINCT FROM, NULLIF and CASE with an operand
 * are written with explicit comparisons, wherever their "=" is not built in.  Their syntax
 * has no place for the operator's schema, so when it is read back, an "=" on citext would
 * silently become that of text.
 */
extern Query *spell_out_operators(Query *query);

#endif
