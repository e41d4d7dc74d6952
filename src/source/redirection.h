/*
 * redirection.h
 *	  Tell whether some extension has queries read a table's rows from elsewhere.
 */
#ifndef DT_SOURCE_REDIRECTION_H
#define DT_SOURCE_REDIRECTION_H

#include "utils/relcache.h"

/*
 * Would the planner read an ordinary heap table by anything but a scan of that table?  The
 * caller has locked the table.
 */
extern bool reads_are_redirected(Relation table);

#endif
