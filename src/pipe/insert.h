/*
 * insert.h
 *	  Insert a batch's records, and find those that the target refuses.
 */
#ifndef DT_PIPE_INSERT_H
#define DT_PIPE_INSERT_H

#include "pipe/batch.h"

/*
 * Is the current call in a client's own statement, outside a transaction block, so that the commit
 * follows at once?  The caller must not have pushed an error context callback.
 */
extern bool insert_is_whole_transaction(void);

/*
 * Insert the converted records.  Sets batch->inserted, and the rejections of the records that the
 * target refuses.  With "checks_deferred", deferred constraints become immediate for the rest of
 * the transaction.
 */
extern void insert_records(PipeBatch *batch, bool checks_deferred);

#endif
