/*
 * guards.h
 *	  Refuse the statements that would write a dynamic table, or expose or damage private state.
 */
#ifndef DT_COMMANDS_GUARDS_H
#define DT_COMMANDS_GUARDS_H

#include "nodes/parsenodes.h"

/* Raise an error if the relation is a dynamic table.  The OID may be invalid. */
extern void guards_refuse_write(Oid relid);

/* For a materialized view or TOAST table that a query reads: raise an error if it is private state. */
extern void guards_check_read(const RangeTblEntry *entry);

#endif
