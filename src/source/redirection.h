/*
 * redirection.h
 *	  Tell whether some extension has queries read a table's rows from elsewhere.
 */
#ifndef DT_SOURCE_REDIRECTION_H
#define DT_SOURCE_REDIRECTION_H

#include "utils/relcache.h"

/* For an ordinary heap table, which the caller has locked. */
extern bool reads_are_redirected(Relation table);

#endif
