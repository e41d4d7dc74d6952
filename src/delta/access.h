/*
 * access.h
 *	  What a source's indexes and statistics say about looking for its rows.
 */
#ifndef DT_DELTA_ACCESS_H
#define DT_DELTA_ACCESS_H

#include "delta/operator.h"

/* Where a column is read from. */
typedef struct ColumnOrigin
{
	Oid relid;
	AttrNumber attno;
	double cost; /* see access_cost(); 0 until it is first asked for */
} ColumnOrigin;

extern ColumnOrigin *column_origin(const DeltaProgram *program, int id);
extern List *access_unique_keys(Oid relid, bool inherit, List *columns);
extern double access_cost(const Op *op, List *conds);
extern void access_note_full_read(DeltaRun *run, Oid relid, const RowLookup *lookup);

#endif
