/*
 * plugin.h
 *	  The logical decoding output plugin.
 */
#ifndef DT_CAPTURE_PLUGIN_H
#define DT_CAPTURE_PLUGIN_H

#include "capture/spool.h"

/* Call before making a decoding context: other processes are refused. */
extern void plugin_enable(void);

/* Send the changes that are decoded from now on to a spool. */
extern void plugin_attach(Spool *spool);

/* Returns whether anything was decoded, and so has left old catalog entries. */
extern bool plugin_detach(void);

#endif
