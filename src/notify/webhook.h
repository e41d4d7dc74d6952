/*
 * webhook.h
 *	  The outbox of webhooks, and their delivery.
 */
#ifndef DT_NOTIFY_WEBHOOK_H
#define DT_NOTIFY_WEBHOOK_H

#include "datatype/timestamp.h"

extern void webhook_enqueue(Oid integration, const char *payload);

/* After pg_upgrade, put each webhook under the new OID of its integration. */
extern void webhook_adopt_upgraded(void);

/* When the integration next has one to deliver; DT_NOEND if it has none. */
extern TimestampTz webhook_next_due(Oid integration);

/*
 * Deliver the integration's due webhooks for a moment, or until one fails.
 * For one worker at a time, in a transaction from transaction_begin().
 */
extern void webhook_deliver(Oid integration);

#endif
