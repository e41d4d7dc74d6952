/*
 * view_column.h
 *	  Change the type of a view's column in place.
 *
 * The caller holds AccessExclusiveLock on the view.
 */
#ifndef DT_INTERNALS_VIEW_COLUMN_H
#define DT_INTERNALS_VIEW_COLUMN_H

#include "access/attnum.h"

/*
 * Let ALTER TABLE change the type of a column that the view reads.  The caller must give the view
 * a new query before the statement ends, which records the dependency again.
 */
extern void view_column_release(Oid view, Oid table, AttrNumber column);

/* A description of some other object that depends on the view's column; or NULL. */
extern char *view_column_user(Oid view, AttrNumber column);

/* Give a column of the view the type, modifier and collation of a table's.  The view then needs a new query. */
extern void view_column_copy_type(Oid view, AttrNumber column, Oid table, AttrNumber table_column);

#endif
