/*
 * row_id_map.h
 *	  A map from the ID that a keyless row has now to the one that it first had.
 */
#ifndef DT_STREAM_ROW_ID_MAP_H
#define DT_STREAM_ROW_ID_MAP_H

/* A row's ID, which is a hash of 128 bits: see row_id.c. */
typedef struct RowId
{
	uint64 high;
	uint64 low;
} RowId;

typedef struct RowIdMap RowIdMap;

/*
 * The map lives in the current memory context.  It may open a temporary file, so free it
 * before the transaction commits.
 */
extern RowIdMap *row_id_map_create(void);
extern void row_id_map_free(RowIdMap *map);

extern bool row_id_map_is_empty(const RowIdMap *map);

/* Read the entry at or after *position, which starts at 0, and move past it.  Returns its copies, or 0 at the end. */
extern int64 row_id_map_next(const RowIdMap *map, uint64 *position, RowId *current, RowId *first);

/* Count so many more equal rows with the ID "current", and map that to "first" for all of them. */
extern void row_id_map_put(RowIdMap *map, RowId current, RowId first, int64 copies);

/*
 * The ID that "current" is mapped to, or "current" itself if it has no entry.  With
 * "remove", the entry counts one row less, and is deleted with the last.
 */
extern RowId row_id_map_find(RowIdMap *map, RowId current, bool remove);

#endif
