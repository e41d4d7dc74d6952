/*
 * scheduler_request.h
 *	  Have the scheduler do a small thing in a transaction of its own.
 */
#ifndef DT_UTIL_SCHEDULER_REQUEST_H
#define DT_UTIL_SCHEDULER_REQUEST_H

#define SCHEDULER_REQUEST_SIZE 2048

typedef enum SchedulerRequestKind
{
	SCHEDULER_REQUEST_START_TRACKING,
	SCHEDULER_REQUEST_RECORD_FAILURE
} SchedulerRequestKind;

typedef struct SchedulerRequest
{
	SchedulerRequestKind kind;
	union
	{
		char data[SCHEDULER_REQUEST_SIZE];
		int64 alignment;
	} body;
} SchedulerRequest;

typedef enum RequestSlotState
{
	REQUEST_SLOT_EMPTY,
	REQUEST_SLOT_POSTED,
	REQUEST_SLOT_TAKEN,
	REQUEST_SLOT_DONE,
	REQUEST_SLOT_FAILED
} RequestSlotState;

typedef struct RequestSlot
{
	RequestSlotState state;
	SchedulerRequest mail;
} RequestSlot;

/*
 * True if the scheduler has done it and committed.  Either way it is no longer
 * at work on it, so the caller's locks cover whatever it did.
 */
extern bool scheduler_request_send(SchedulerRequestKind kind, const void *body, Size size);

/* For the scheduler, which answers whatever it takes, even as it exits. */
extern bool scheduler_request_take(SchedulerRequest *mail);
extern void scheduler_request_answer(bool succeeded);

#endif
