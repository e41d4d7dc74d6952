/*
 * row_id_map.h
 *	  A map from the ID that a keyless row has now to the one that it first had.
 */
#ifndef DT_STREAM_ROW_ID_MAP_H
#define DT_STREAM_ROW_ID_MAP_H

#include "stream/row_id.h"

typedef struct Origins Origins;

/* It lives in the current memory context, and must be freed before the transaction commits. */
extern Origins *row_id_map_create(void);
extern void row_id_map_free(Origins *origins);

extern bool row_id_map_is_empty(const Origins *origins);
extern void row_id_map_put(Origins *origins, RowId current, RowId first);

/* Returns "current" if the map lacks it.  With "remove", the map lacks it afterwards. */
extern RowId row_id_map_find(Origins *origins, RowId current, bool remove);

#endif
