/*
 * scheduler_request.h
 *	  Have the scheduler do a small thing in a transaction of its own.
 */
#ifndef DT_UTIL_SCHEDULER_REQUEST_H
#define DT_UTIL_SCHEDULER_REQUEST_H

#define MAIL_SIZE 2048

typedef enum MailKind
{
	MAIL_START_TRACKING,
	MAIL_RECORD_FAILURE
} MailKind;

typedef struct Mail
{
	MailKind kind;
	union
	{
		char data[MAIL_SIZE];
		int64 alignment;
	} body;
} Mail;

typedef enum MailboxState
{
	MAILBOX_EMPTY,
	MAILBOX_POSTED,
	MAILBOX_TAKEN,
	MAILBOX_DONE,
	MAILBOX_FAILED
} MailboxState;

typedef struct Mailbox
{
	MailboxState state;
	Mail mail;
} Mailbox;

/*
 * True if the scheduler has done it and committed.  Either way it is no longer
 * at work on it, so the caller's locks cover whatever it did.
 */
extern bool mailbox_send(MailKind kind, const void *body, Size size);

/* For the scheduler, which answers whatever it takes, even as it exits. */
extern bool mailbox_take(Mail *mail);
extern void mailbox_answer(bool succeeded);

#endif
