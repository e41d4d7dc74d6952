/*
 * constraint_precheck.h
 *	  Reject the records that break a NOT NULL or CHECK constraint, without writing anything.
 */
#ifndef DT_PIPE_CONSTRAINT_PRECHECK_H
#define DT_PIPE_CONSTRAINT_PRECHECK_H

#include "pipe/statement.h"

/*
 * Set the rejections of such records of the INSERT, though perhaps not of all.  Returns true if it
 * set any.
 */
extern bool constraint_precheck_records(BatchInsert *insert);

#endif
