/*
 * stale.h
 *	  Find out whether a stream has lost changes, and say why.
 */
#ifndef DT_STREAM_STALE_H
#define DT_STREAM_STALE_H

#include "stream/declaration.h"
#include "stream/progress.h"

#define STALE_BY_COPY "its database was copied or upgraded, which change capture cannot follow"
#define STALE_BY_RESTART "change capture lost its replication slot and began anew"
#define STALE_BY_REDEFINITION "the view that it is on, or something that the view uses, was redefined"

/* Reasons for which a stream is stale, or NULL. */
extern const char *stale_by_record(Oid relid, const Progress *progress);
/* Why the stream is stale if one of its tables is now such a table; or NULL.  Takes no lock on them. */
extern const char *stale_by_obstacle(const Progress *progress);
extern const char *stale_by_retention(const Progress *progress, bool has_changes);
extern const char *stale_by_membership(const Progress *progress);
extern const char *stale_by_arrival(const Progress *progress, List *without_offset);
extern const char *stale_by_truncation(const Progress *progress);
/* Was a member detached or dropped where no hook of ours saw it? */
extern bool backlog_left_unseen(const Progress *progress, Oid member);
extern const char *stale_by_loss(Oid source);
extern const char *stale_describe_obstacle(Oid relid, const char *obstacle);
extern void range_report_stale(const Stream *stream, const char *reason);

#endif
