/*
 * row_id_map.h
 *	  A map from the ID that a keyless row has now to the one that it first had.
 */
#ifndef DT_STREAM_ROW_ID_MAP_H
#define DT_STREAM_ROW_ID_MAP_H

#include "stream/row_id.h"

typedef struct Origins Origins;

/* It lives in the current memory context, and must be freed before the transaction commits. */
extern Origins *origins_create(void);
extern void origins_free(Origins *origins);

extern bool origins_is_empty(const Origins *origins);
extern void origins_put(Origins *origins, RowId current, RowId first);

/* Returns "current" if the map lacks it.  With "remove", the map lacks it afterwards. */
extern RowId origins_find(Origins *origins, RowId current, bool remove);

#endif
