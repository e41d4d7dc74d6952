/*
 * key.h
 *	  Compare the keys of a stream's rows as its source does.
 */
#ifndef DT_STREAM_KEY_H
#define DT_STREAM_KEY_H

#include "utils/tuplesort.h"

#include "stream/source.h"

/* The order of a key, under which two keys can be equal without having the same bytes. */
typedef struct KeyOrder KeyOrder;

/* Returns NULL if the stream has no key, or if equal keys always have the same bytes. */
extern KeyOrder *key_order_create(const StreamSource *source);

/* Has a row, in the stream's columns, a NULL in its key?  Such a key equals no other. */
extern bool key_has_null(const KeyOrder *order, const bool *nulls);

/* Are the keys of two rows equal?  Neither may have a NULL. */
extern bool key_equal(const KeyOrder *order, const Datum *a, const Datum *b);

/* Begin to sort the entries of a RowSet, whose descriptor is "desc", by key and then by falling weight. */
extern Tuplesortstate *key_sort_begin(const KeyOrder *order, TupleDesc desc);

/*
 * For a new stream whose key has been chosen: the positions of those columns of the key that
 * the source compares just as their type and collation do.
 */
extern List *key_columns_with_own_equality(const StreamSource *source, List *key);

/*
 * A KeyFolder gives all equal values of a column one form, for the row ID.  key_folder_create()
 * returns NULL if they have one already, or if the type offers none that unequal values
 * cannot share.  It may change *column to describe the folded values.
 */
typedef struct KeyFolder KeyFolder;

extern KeyFolder *key_folder_create(Form_pg_attribute column);

/* The result may be allocated in the current memory context. */
extern Datum key_fold(const KeyFolder *folder, Datum value);

#endif
