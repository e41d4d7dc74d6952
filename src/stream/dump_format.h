/*
 * dump_format.h
 *	  The form in which a dump carries a stream's pending changes.
 *
 * pg_dump dumps the rows of the table _pending_changes, to which the extension's condition
 * adds those that dump.c computes.  A restore inserts them, and a trigger keeps them
 * (restore_trigger.c) until the scheduler starts the stream (restored_start.c).
 *
 * Each row is a "piece" of one stream.  It has a number, which counts from 0, a kind, and a
 * list of fields.  All of it is text, since OIDs, enum values and attribute numbers differ
 * after a restore.  Pieces lie in users' dumps, so every later version must be able to read them.
 */
#ifndef DT_STREAM_DUMP_FORMAT_H
#define DT_STREAM_DUMP_FORMAT_H

#include "fmgr.h"

#include "changelog/log.h"

#define DUMP_TABLE "_pending_changes"
#define DUMP_FORMAT_VERSION "1"

/* The columns of _pending_changes. */
enum
{
	DUMPED_SCHEMA,
	DUMPED_STREAM,
	DUMPED_NUMBER,
	DUMPED_KIND,
	DUMPED_TYPES,
	DUMPED_FIELDS,
	DUMPED_COLUMNS
};

/* The kinds of pieces, in the order in which they come.  These numbers are stored, so they must not change. */
typedef enum PieceKind
{
	PIECE_BEGIN = 0,
	PIECE_ROOT = 1,
	PIECE_CHANGES = 2,	/* changes of the last root */
	PIECE_CONTENTS = 3, /* the rows of the last root, a dynamic table, as inserts */
	PIECE_INITIAL = 4,	/* this and the next two are the parts of saved.h */
	PIECE_ROW_IDS = 5,
	PIECE_FINISHED = 6,
	PIECE_OIDS = 7, /* see former_oids_describe() */
	PIECE_GAP = 8,	/* its field tells why changes may be missing after those that were carried */
	PIECE_END = 9,
	PIECE_LOST = 10 /* its field tells why the stream could not be carried; earlier pieces are void */
} PieceKind;

/* The fields of PIECE_BEGIN. */
enum
{
	BEGIN_VERSION,
	BEGIN_INITIAL, /* "t" if the initial rows are yet to be consumed */
	BEGIN_FINGERPRINT,
	BEGIN_SEQUENCE, /* the last metadata$sequence that was consumed */
	BEGIN_FIELDS
};

/* The fields of PIECE_ROOT.  The names of the columns that its changes have come last. */
enum
{
	ROOT_SCHEMA,
	ROOT_NAME,
	ROOT_INHERIT,  /* "t" if it is read with its descendants */
	ROOT_CHECKSUM, /* see dump_checksum(); empty for a dynamic table */
	ROOT_COLUMNS
};

/* Converts changes to fields or back.  A change is a field that tells its kind, and then its rows' values. */
typedef struct ChangeCodec
{
	TupleDesc desc;
	FmgrInfo *functions; /* each column's output or input function */
	Oid *parameters;	 /* of the input functions */
	LogChange change;	 /* the result of dump_decode_change() */
} ChangeCodec;

extern const char *piece_kind_name(PieceKind kind);

/* Raises an error for an unknown name. */
extern PieceKind piece_kind_parse(const char *name);

/* Do the fields of such a piece hold changes?  It then also names the types of their columns. */
extern bool piece_has_changes(PieceKind kind);

/* Convert between a text array and a list of C strings, in which NULL stands for a NULL. */
extern Datum dump_pack_fields(List *fields);
extern List *dump_unpack_fields(Datum array);

/*
 * Pin the settings that decide how values turn into text and back, until the result is passed
 * to text_settings_unpin().  The remaining functions need that.
 */
extern int dump_pin_settings(void);

extern ChangeCodec dump_encoder(TupleDesc desc);
extern ChangeCodec dump_decoder(TupleDesc desc);

/* Append the fields of a change to a list, and add their length to *bytes. */
extern List *dump_encode_change(const ChangeCodec *codec, const LogChange *change, List *fields, Size *bytes);

/* Read the change that begins at a position of the list, and advance the position.  Returns NULL at the end. */
extern const LogChange *dump_decode_change(ChangeCodec *codec, List *fields, int *position);

/* The types of some of a table's columns, given by their attribute numbers. */
extern TupleDesc dump_describe_columns(Oid relid, List *columns);

/* Call "visit" with an insert for each row of a root's partitions, with the given columns of the root. */
extern void dump_scan(Oid root, List *partitions, List *columns, Snapshot snapshot,
					  void (*visit)(const LogChange *change, void *arg), void *arg);

/*
 * A checksum of the text of the rows that dump_scan() visits.  It depends neither on their
 * order nor on the server, and so tells whether a restored table is the one that was dumped.
 */
extern char *dump_checksum(Oid root, List *partitions, List *columns, Snapshot snapshot);

#endif
