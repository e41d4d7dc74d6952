/*
 * early_decoding.h
 *	  Decode from the moment that the slot was made, whatever was running then.
 */
#ifndef DT_INTERNALS_EARLY_DECODING_H
#define DT_INTERNALS_EARLY_DECODING_H

#include "replication/logical.h"

typedef struct Startup Startup;

/*
 * For a slot that has never been confirmed.  Call it in a transaction, with the
 * new context's reader at the slot's restart_lsn.  The result lives in the
 * context's memory, and is needed until the slot is first confirmed.
 */
extern Startup *startup_begin(LogicalDecodingContext *decoding);

/* Takes the place of LogicalDecodingProcessRecord(), for the reader's current record. */
extern void startup_process_record(Startup *startup);

/* Call between rounds.  Writes the WAL record that start-up is waiting for, if its time has come. */
extern void startup_advance(Startup *startup);

/* The least position at which the slot may be confirmed; invalid while there is none. */
extern XLogRecPtr startup_end_position(const Startup *startup);

#endif
