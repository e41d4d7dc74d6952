/*
 * integration.h
 *	  Notification integrations: where notifications go.
 */
#ifndef DT_NOTIFY_INTEGRATION_H
#define DT_NOTIFY_INTEGRATION_H

#include "catalog/foreign_server.h"

typedef enum Topic
{
	TOPIC_TASK_FAILED,
	TOPIC_GRAPH_FINISHED,
	TOPIC_REFRESH_FAILED,
	TOPIC_LAG_MISSED
} Topic;

extern const ServerKind integration_kind;

/* The name in a user's option, of an integration that the role may use. */
extern const char *integration_resolve(const char *text, Oid role);

/* NULL if it has none. */
extern const char *integration_channel(const ForeignServer *server);
extern const char *integration_url(const ForeignServer *server);

/* Does it hear of the topic from the whole database? */
extern bool integration_subscribes(const ForeignServer *server, Topic topic);

/* Checks ownership, but not whether a task names it. */
extern void integration_drop(const char *name, bool if_exists);

#endif
