/*
 * dump_proof.h
 *	  Make sure that a dump has all of a stream's changes, and that its restore can tell so.
 */
#ifndef DT_STREAM_DUMP_PROOF_H
#define DT_STREAM_DUMP_PROOF_H

#include "stream/progress.h"
#include "stream/source.h"

/* What the streams of one dump share.  It lives in the memory context in which it was begun. */
typedef struct DumpProof DumpProof;

extern DumpProof *dump_proof_begin(Snapshot snapshot);

/*
 * Wait until the log has every change of the stream that the dump's snapshot sees, and return
 * NULL.  If that cannot be shown, or the stream has a gap, return words that can follow "because".
 */
extern const char *dump_proof_await_log(DumpProof *proof, const Stream *stream, const StreamProgress *progress);

/* The result of dump_checksum() under the dump's snapshot.  It is computed once for all streams that need it. */
extern char *dump_proof_checksum(DumpProof *proof, const StreamRoot *root, List *partitions);

#endif
