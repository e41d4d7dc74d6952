/*
 * groupkey.h
 *	  Hash and compare the keys of groups, as GROUP BY does.
 */
#ifndef DT_DELTA_GROUPKEY_H
#define DT_DELTA_GROUPKEY_H

#include "utils/typcache.h"

#include "delta/expr.h"

/* Works on arrays that hold the key's values alone. */
typedef struct GroupKey
{
	int count;
	TupleDesc desc;
	TypeCacheEntry **types;
} GroupKey;

typedef struct KeyValues
{
	Datum *values;
	bool *nulls;
} KeyValues;

extern GroupKey *group_key_create(const DeltaProgram *program, const Bitmapset *columns);
extern KeyValues group_key_extract(const GroupKey *key, const int *positions,
								   const Datum *values, const bool *nulls);
extern KeyValues group_key_copy(const GroupKey *key, KeyValues from);
extern bool group_key_can_hash(const GroupKey *key);
extern int64 group_key_hash(const GroupKey *key, KeyValues values);
extern bool group_key_equal(const GroupKey *key, KeyValues a, KeyValues b);

#endif
