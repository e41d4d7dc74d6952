/*
 * ddl_log.h
 *	  The changes that decoding does not see, logged for one stream.
 */
#ifndef DT_STREAM_DDL_LOG_H
#define DT_STREAM_DDL_LOG_H

#include "changelog/log.h"
#include "stream/progress.h"

/* The first batch of any side log that a cut may not wholly cover. */
extern int64 ddl_log_resume_at(const Cut *cut);

/*
 * Log each row of a member, which the caller has locked against writers, as
 * inserted or deleted.  These need the stream to have a sole root.
 */
extern void ddl_log_add_rows(const Progress *progress, Oid member, ChangeKind kind);

/* Vouch for a TRUNCATE by this transaction. */
extern void ddl_log_add_truncation(const Progress *progress);

/* Open a member's log, or the side log, for some columns of a root. */
extern LogReader *ddl_log_open_any(Oid stream, const LogOffset *from, const LogOffset *to, Oid root, List *columns);

#endif
