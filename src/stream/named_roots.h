/*
 * named_roots.h
 *	  Tell a stream's roots and their columns without planning its view.
 */
#ifndef DT_STREAM_NAMED_ROOTS_H
#define DT_STREAM_NAMED_ROOTS_H

#include "stream/progress.h"
#include "stream/source.h"

/* The stream's StreamRoots.  If there are several, each may have more columns than the stream reads. */
extern List *named_roots(const Stream *stream, const StreamProgress *progress);

#endif
