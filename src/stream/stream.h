/*
 * stream.h
 *	  What other layers ask of streams.
 */
#ifndef DT_STREAM_STREAM_H
#define DT_STREAM_STREAM_H

/*
 * Finds a stream by a possibly qualified name, without locking it or checking
 * privileges on it.  A relation of another kind raises an error.
 */
extern Oid stream_lookup(const char *name, bool missing_ok);

/*
 * False only if reading the stream now would give no row.  A stream that has
 * lost changes, or was dropped, gives true.  Writes nothing, takes no
 * transaction ID and checks no privilege.  Before it says false, it waits for
 * capture.
 */
extern bool stream_has_data(Oid stream);

#endif
