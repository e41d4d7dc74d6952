/*
 * retype.h
 *	  Give a stream's columns and saved rows the types that ALTER TABLE gives its table's.
 */
#ifndef DT_STREAM_RETYPE_H
#define DT_STREAM_RETYPE_H

#include "delta/rowset.h"
#include "stream/declaration.h"

typedef struct Retype Retype;

/* Does the statement give one of the stream's columns a type?  The stream's source is its table, or lies under that. */
extern bool retype_concerns(const Stream *stream, const AlterTableStmt *statement);

/*
 * Call before such a statement runs on "table", with AccessExclusiveLock on the table and the
 * stream.  From then on, the stream's view does not stand in the statement's way.
 */
extern Retype *retype_begin(const Stream *stream, Oid table, const AlterTableStmt *statement);

/* Does every value stay as it is, in the same type?  If so, the log's rows need no converting. */
extern bool retype_keeps_values(const Retype *retype);

/*
 * Call these after the statement, in this order.  The conversions are the statement's own, so they
 * run as its role.  The last function frees "rows".
 */
extern void retype_columns(Retype *retype);
extern void retype_saved_rows(Retype *retype);
extern RowSet *retype_rows(Retype *retype, RowSet *rows);

#endif
