/*
 * change_stamps.h
 *	  Tell cheaply whether capture has logged changes for a table.
 *
 * A "stamp" is a number from one rising counter in shared memory.  The scheduler notes the
 * latest stamp, and later compares each source's stamp with it.  If no source has a greater
 * stamp, the dynamic table needs no refresh, and the log was not read to find that out.
 *
 * Tables are hashed into a fixed array, so several may share a stamp.  A table can therefore
 * seem changed when it is not, but never the reverse.
 */
#ifndef DT_UTIL_CHANGE_STAMPS_H
#define DT_UTIL_CHANGE_STAMPS_H

/* Called by shared_request_memory() and shared_attach_memory(). */
extern void change_stamps_request_memory(void);
extern void change_stamps_attach_memory(void);

/*
 * Give a table of this database a new stamp.  Capture calls this once the table's batches have
 * committed.
 */
extern void change_stamps_advance(Oid relid);

/* The table's stamp; 0 if it has had none since the server started. */
extern uint64 change_stamps_read(Oid relid);

/* The greatest stamp so far.  Every later change gets a greater one. */
extern uint64 change_stamps_latest(void);

#endif
