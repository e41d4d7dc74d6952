/*
 * load_fillfactor.h
 *	  Load a heap so that its pages keep room for updates.
 */
#ifndef DT_INTERNALS_LOAD_FILLFACTOR_H
#define DT_INTERNALS_LOAD_FILLFACTOR_H

#include "utils/relcache.h"

/*
 * Between these, insertions leave part of each page free, unless the relation
 * has a fillfactor of its own.  Pass the result of the first to the second.
 */
extern bool load_fillfactor_begin(Relation heap);
extern void load_fillfactor_end(Relation heap, bool begun);

#endif
