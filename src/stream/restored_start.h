/*
 * restored_start.h
 *	  Start the streams that a restore has brought.
 *
 * A worker calls the two functions in their order, each in a transaction of its own.
 * Neither plans a view or runs a user's code.  A stream for which a lock or a table is not to
 * be had is passed over, and still waits afterwards.
 */
#ifndef DT_STREAM_RESTORED_START_H
#define DT_STREAM_RESTORED_START_H

/* Start tracking the tables of the waiting streams. */
extern void restored_track_tables(void);

/*
 * Start each waiting stream whose tables are as they were dumped.  With "is_over", nothing more
 * will be restored, so a stream whose tables have other rows starts with a gap (gap.h), and one
 * that lacks a table or a piece is given up.
 * Returns whether a stream was left waiting for that alone.
 */
extern bool restored_start_streams(bool is_over);

#endif
