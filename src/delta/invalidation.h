/*
 * invalidation.h
 *	  Count the catalog changes that may outdate a plan.
 *
 * Each change raises DeltaProgram.invalidations.  A count above zero tells the host to
 * make a new plan, and any rise makes statement.c plan its statements again.  The
 * callbacks only count, so a run that is under way keeps a whole program.
 */
#ifndef DT_DELTA_INVALIDATION_H
#define DT_DELTA_INVALIDATION_H

#include "delta/program.h"

/* Count the changes that may concern a program, from now until its memory context is deleted. */
extern void invalidation_begin(DeltaProgram *program);

/*
 * Also count the changes of this relation or type.  Changes of functions, operators and
 * the like always count.
 */
extern void invalidation_watch_relation(DeltaProgram *program, Oid relid);
extern void invalidation_watch_type(DeltaProgram *program, Oid type);

#endif
