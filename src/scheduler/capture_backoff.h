/*
 * capture_backoff.h
 *	  Delay the start of capture after it has crashed the server again and again.
 */
#ifndef DT_SCHEDULER_CAPTURE_BACKOFF_H
#define DT_SCHEDULER_CAPTURE_BACKOFF_H

/*
 * May capture be started now?  The first true counts as a start.  Call this in each pass in which
 * capture should run, also once it is running, so that its progress is noticed.
 */
extern bool capture_backoff_allow_start(void);

#endif
