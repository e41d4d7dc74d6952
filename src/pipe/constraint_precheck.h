/*
 * constraint_precheck.h
 *	  Reject the records that break a NOT NULL or CHECK constraint, writing nothing.
 */
#ifndef DT_PIPE_CONSTRAINT_PRECHECK_H
#define DT_PIPE_CONSTRAINT_PRECHECK_H

#include "pipe/statement.h"

/* It may miss some.  Returns true if it rejected any. */
extern bool constraint_precheck_records(Insert *insert);

#endif
