/*
 * upkeep.h
 *	  Keep streams right through DDL on their sources.
 *
 * None of these fails the statement: a stream that cannot keep up goes stale.
 */
#ifndef DT_STREAM_UPKEEP_H
#define DT_STREAM_UPKEEP_H

#include "changelog/offset.h"
#include "stream/progress.h"

/* Start tracking a member, and keep its log.  Then take the cut for upkeep_start_at(). */
extern void upkeep_track(Oid member);
extern void upkeep_start_at(const Progress *progress, Oid member, Cut *cut);
extern Cut *upkeep_cut_now(void);

/* The caller has the table to itself.  The first returns whether any stream logged its rows. */
extern bool upkeep_before_truncate(Oid relid);
extern void upkeep_before_drop(Oid relid);

/* After a table has gained or lost a parent; "relids" are it and its descendants. */
extern void upkeep_follow_membership(List *relids);

/* Make a table's streams stale.  The phrase completes a sentence about it. */
extern void upkeep_lose(Oid relid, const char *phrase);

#endif
