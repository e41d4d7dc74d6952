/*
 * image.h
 *	  The binary image of a row: what decides whether two rows are the same.
 *
 * Unlike "=", comparing images works for every type, and tells 1.0 from 1.00.  An image
 * does not depend on how a value is compressed or stored, on the names of columns, or on
 * the process that computes it.
 *
 * Images and their hashes are stored in state tables and in indexes, so their bytes must
 * stay the same from version to version.
 *
 * These functions may leave detoasted copies in the current memory context.
 */
#ifndef DT_DELTA_IMAGE_H
#define DT_DELTA_IMAGE_H

#include "access/tupdesc.h"
#include "lib/stringinfo.h"

/* Replace the contents of "image" by the image of the first "ncolumns" values. */
extern void image_of_row(StringInfo image, TupleDesc desc, int ncolumns,
						 const Datum *values, const bool *nulls);

extern bool image_equal(const StringInfoData *a, const StringInfoData *b);
extern int64 image_hash(const StringInfoData *image);

/*
 * Hash a row so that rows with the same image get the same hash, mostly without building
 * the image.  The result is not that of image_hash(), and must not be stored.
 */
extern int64 image_quick_hash(TupleDesc desc, int ncolumns, const Datum *values, const bool *nulls);

/* Do two values, neither of them NULL, or two rows have the same image? */
extern bool image_same_value(const FormData_pg_attribute *column, Datum a, Datum b);
extern bool image_same_row(TupleDesc desc, int ncolumns, const Datum *a, const bool *a_nulls, const Datum *b,
						   const bool *b_nulls);

#endif
