/*
 * subscriptions.h
 *	  Follow the statements that can make a subscription depend on a source's key.
 */
#ifndef DT_COMMANDS_SUBSCRIPTIONS_H
#define DT_COMMANDS_SUBSCRIPTIONS_H

/* Call after hooks_install(), so that these see what those have done to a table's identity. */
extern void subscriptions_install_hooks(void);

#endif
