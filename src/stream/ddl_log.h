/*
 * ddl_log.h
 *	  A stream's own log, of the changes that decoding does not show.
 */
#ifndef DT_STREAM_DDL_LOG_H
#define DT_STREAM_DDL_LOG_H

#include "changelog/log.h"
#include "stream/progress.h"

/* The number of the first batch, in any stream's DDL log, that a cut may not wholly cover. */
extern int64 ddl_log_resume_at(const Cut *cut);

/*
 * Log each row of a partition as inserted or deleted, according to "kind", at a position in the WAL.
 * The rows count for each of the StreamRoots "roots".  The caller has locked the partition against
 * writers.
 */
extern void ddl_log_add_rows(const StreamProgress *progress, Oid partition, List *roots, ChangeKind kind, XLogRecPtr lsn);

/*
 * Log that this transaction has copied the rows of a partition that it truncates.  A
 * reader takes a decoded TRUNCATE without such an entry for lost changes.
 */
extern void ddl_log_add_truncation(const StreamProgress *progress);

/*
 * Open the changes between two offsets of a stream, in a partition's log or in the DDL
 * log.  "columns" are attribute numbers of the root, and the changes come with their
 * values in that order.  For the DDL log of a stream with several roots, see tagged_row.h.
 */
extern LogReader *stream_log_open(Oid stream, const LogOffset *from, const LogOffset *to, Oid root, List *columns);

#endif
