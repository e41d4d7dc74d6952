/*
 * citus_variable.c
 *	  Read the variable by which Citus knows that it is converting a table.
 *
 * Functions such as undistribute_table() replace a table, and drop and create again
 * the views on it.  Citus sets a global variable of its library meanwhile, which
 * this file finds by its name.
 *
 * Why it is needed: Citus has no interface for other extensions.  Nothing else tells
 * its statements from those of a user's function, whose DROP of a dynamic table must
 * be left alone.
 *
 * What would break it: a Citus that renames the variable, changes its type or no
 * longer exports it.  If the variable is not found, no conversion is noticed, and a
 * dynamic table comes out of one as a plain materialized view.
 *
 * Test: test/t/124_citus.pl, which is skipped where Citus is not installed.
 */
#include "postgres.h"

#include "fmgr.h"

#include "internals/citus_variable.h"

bool
citus_variable_is_converting(void)
{
	const bool *is_converting = load_external_function("$libdir/citus", "InTableTypeConversionFunctionCall", false, NULL);

	return is_converting != NULL && *is_converting;
}
