/*
 * notify.h
 *	  Compose notifications, and send them when the transaction commits.
 */
#ifndef DT_NOTIFY_NOTIFY_H
#define DT_NOTIFY_NOTIFY_H

#include "datatype/timestamp.h"
#include "lib/stringinfo.h"

#include "notify/integration.h"

typedef struct Notification
{
	Topic topic;
	const char *type;		 /* its "messageType" */
	Oid owner;				 /* of the object that it is about */
	const char *integration; /* one that the object names; or NULL */
	const char *error;		 /* a message, which can quote a row; or NULL */
	StringInfoData subject;	 /* members of the outer JSON object */
	StringInfoData details;	 /* members of the one in "messages" */
} Notification;

/* Add a member to "subject" or "details".  A NULL or a time of 0 adds none. */
extern void notify_add_text(StringInfo members, const char *key, const char *value);
extern void notify_add_number(StringInfo members, const char *key, int64 value);
extern void notify_add_time(StringInfo members, const char *key, TimestampTz value);

/* To the integration that it names and to the topic's subscribers, once each. */
extern void notify_send(const Notification *notification);

/* A notification about a dynamic table, for the caller to add details to. */
extern Notification notify_about_table(Topic topic, const char *type, Oid relid);

#endif
