/*
 * insert.h
 *	  Insert a batch's records, and sift out those that the target refuses.
 */
#ifndef DT_PIPE_INSERT_H
#define DT_PIPE_INSERT_H

#include "pipe/batch.h"

/* Is the current call a client's own statement, which commits right after it? */
extern bool insert_is_whole_transaction(void);

/* Sets batch->inserted, and the rejections of the records that were refused. */
extern void insert_records(Batch *batch, bool checks_deferred);

#endif
