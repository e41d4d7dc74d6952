/*
 * layout.h
 *	  The columns that the library expects of each private table.
 */
#ifndef DT_CATALOG_LAYOUT_H
#define DT_CATALOG_LAYOUT_H

#include "utils/relcache.h"

/* Raise an error unless a private table, or one of its indexes, has the columns that layout.c lists. */
extern void layout_check(Relation relation);

#endif
