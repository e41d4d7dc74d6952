/*
 * invalidation.h
 *	  Count the catalog changes that may outdate a plan.
 */
#ifndef DT_DELTA_INVALIDATION_H
#define DT_DELTA_INVALIDATION_H

#include "delta/program.h"

extern void invalidation_begin(DeltaProgram *program);
extern void invalidation_watch_relation(DeltaProgram *program, Oid relid);
extern void invalidation_watch_type(DeltaProgram *program, Oid type);

#endif
