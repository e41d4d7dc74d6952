/*
 * notify.h
 *	  Compose notifications, and send them when the transaction commits.
 *
 * A notification is one JSON object:
 *
 *   {heading, subject, "messages": [{details, "errorMessage": error}]}
 *
 * The heading is the fields that every notification has, such as its ID and its time.
 */
#ifndef DT_NOTIFY_NOTIFY_H
#define DT_NOTIFY_NOTIFY_H

#include "datatype/timestamp.h"
#include "lib/stringinfo.h"

#include "notify/integration.h"

typedef struct Notification
{
	Topic topic;
	const char *type;		 /* the value of "messageType" */
	Oid owner;				 /* of the table or task that the notification is about */
	const char *integration; /* the integration that the task names for itself; or NULL */
	const char *error;		 /* an error message, which may quote a row; or NULL */

	/* Fields of JSON objects, without the braces.  They start as all zeros, and each must get a field. */
	StringInfoData subject; /* of the outer object: what the notification is about */
	StringInfoData details; /* of the object in "messages": what happened */
} Notification;

/* Add a field to "subject" or "details".  A NULL text, or a time of 0, adds none. */
extern void notify_add_text(StringInfo fields, const char *key, const char *value);
extern void notify_add_number(StringInfo fields, const char *key, int64 value);
extern void notify_add_time(StringInfo fields, const char *key, TimestampTz value);

/*
 * Send a notification to the integration that it names and to those that subscribe to its
 * topic, once to each.  Nothing is sent unless the current transaction commits.
 */
extern void notify_send(const Notification *notification);

/* Begin a notification about a dynamic table.  The caller adds the details. */
extern Notification notify_about_table(Topic topic, const char *type, Oid relid);

#endif
