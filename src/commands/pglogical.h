/*
 * pglogical.h
 *	  Let pglogical add tracked tables to its replication sets.
 */
#ifndef DT_COMMANDS_PGLOGICAL_H
#define DT_COMMANDS_PGLOGICAL_H

#include "fmgr.h"

/* False if this server cannot run pglogical, so that the functions below need never be called. */
extern bool pglogical_may_be_loaded(void);

/* Must pglogical_before_call() see the calls of this function? */
extern bool pglogical_wraps_function(Oid function);

/* If the function is one that adds tables to a replication set, point the call at a wrapper. */
extern void pglogical_before_call(FmgrInfo *call);

#endif
