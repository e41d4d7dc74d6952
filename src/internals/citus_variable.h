/*
 * citus_variable.h
 *	  Read the variable by which Citus knows that it is converting a table.
 */
#ifndef DT_INTERNALS_CITUS_VARIABLE_H
#define DT_INTERNALS_CITUS_VARIABLE_H

/* Is Citus in the middle of replacing a table?  Call only in a database that has Citus. */
extern bool citus_variable_is_converting(void);

#endif
