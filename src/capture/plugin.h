/*
 * plugin.h
 *	  The logical decoding output plugin.
 */
#ifndef DT_CAPTURE_PLUGIN_H
#define DT_CAPTURE_PLUGIN_H

#include "capture/spool.h"

/* Call before creating a decoding context.  The plugin refuses to run in a process that has not. */
extern void plugin_enable(void);

/* Send the changes that are decoded from now on to a spool. */
extern void plugin_attach(Spool *spool);

/*
 * Stop using the spool.  Returns whether any transaction was decoded meanwhile, which may
 * have left old catalog rows in the caches.
 */
extern bool plugin_detach(void);

#endif
