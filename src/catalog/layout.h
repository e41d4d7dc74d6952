/*
 * layout.h
 *	  The columns that the library expects of each private relation.
 */
#ifndef DT_CATALOG_LAYOUT_H
#define DT_CATALOG_LAYOUT_H

#include "utils/relcache.h"

/* Raise an error unless a private relation, or an index of one, has those columns. */
extern void layout_check(Relation relation);

#endif
