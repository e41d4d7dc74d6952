/*
 * body.h
 *	  The SQL in a task: its body and its condition.
 */
#ifndef DT_TASK_BODY_H
#define DT_TASK_BODY_H

#include "nodes/pg_list.h"

/* These check the syntax only, since what they name may be made later. */
extern void body_check(const char *body);
extern void condition_check(const char *condition);

/*
 * Call it in a transaction that has taken no snapshot.  A single statement may
 * commit; whichever transaction it ends in is left open.
 */
extern void body_run(const char *body);

/* NULL counts as false. */
extern bool condition_holds(const char *condition);

/* The literal names that it passes to stream_has_data(), as C strings. */
extern List *condition_streams(const char *condition);

#endif
