/*
 * capture_backoff.h
 *	  Delay the start of capture after it has crashed the server again and again.
 */
#ifndef DT_SCHEDULER_CAPTURE_BACKOFF_H
#define DT_SCHEDULER_CAPTURE_BACKOFF_H

/* For each pass of the scheduler.  False while capture is held back. */
extern bool crash_backoff_allow_capture(void);

#endif
