/*
 * former_files.h
 *	  Read the rows that a table had before this transaction truncated it.
 */
#ifndef DT_INTERNALS_FORMER_FILES_H
#define DT_INTERNALS_FORMER_FILES_H

#include "access/xlogdefs.h"
#include "nodes/pg_list.h"

/* Will the commit delete the file of any relation? */
extern bool former_files_exist(void);

/* Had the table another file when the transaction began? */
extern bool former_files_differ(Oid table);

/*
 * Give such a table and its TOAST table the files that they had then, until former_files_leave() is
 * called with the result.  The caller holds AccessExclusiveLock on the table, and only reads it.
 */
extern List *former_files_enter(Oid table);
extern void former_files_leave(List *present);

/* The end of the last WAL record that changed a page of the table's file. */
extern XLogRecPtr former_files_last_change(Oid table);

#endif
