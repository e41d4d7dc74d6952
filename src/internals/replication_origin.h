/*
 * replication_origin.h
 *	  Mark heap writes that capture need not decode.
 */
#ifndef DT_INTERNALS_REPLICATION_ORIGIN_H
#define DT_INTERNALS_REPLICATION_ORIGIN_H

#include "access/xlogdefs.h"

/*
 * Capture skips the rows that are written between these two calls.  "scope" is
 * a local variable of the caller, who needs no PG_TRY.  This only saves work:
 * a scope can end early, so decoding such a row must do no harm.
 */
extern void undecoded_begin(ErrorContextCallback *scope);
extern void undecoded_end(const ErrorContextCallback *scope);

/* Was a WAL record of this replication origin written in such a scope? */
extern bool undecoded_has_origin(RepOriginId origin);

#endif
