/*
 * target.h
 *	  The columns of a pipe's target, and which of them a field names.
 */
#ifndef DT_PIPE_TARGET_H
#define DT_PIPE_TARGET_H

#include "nodes/parsenodes.h"
#include "storage/lockdefs.h"
#include "utils/hsearch.h"
#include "utils/relcache.h"

#include "pipe/pipe.h"

/* By its base type. */
typedef enum ColumnKind
{
	COLUMN_TEXT,
	COLUMN_INTEGER,
	COLUMN_FRACTION,
	COLUMN_DATE,
	COLUMN_JSON,
	COLUMN_CONTAINER, /* an array or a composite */
	COLUMN_OTHER
} ColumnKind;

typedef struct Column
{
	Form_pg_attribute attribute;
	const char *name;
	ColumnKind kind;

	/* Set up on first use. */
	MemoryContext context;
	FmgrInfo input;
	Oid input_parameter;
	FmgrInfo populate;
	TupleDesc wrapper;
} Column;

typedef struct Target
{
	Relation table;
	Column *columns; /* by attribute number, less one */
	int ncolumns;
	Column *record_column;
	HTAB *names;
} Target;

/* Raises an error if rows cannot be loaded there. */
extern Target *target_open(const Pipe *pipe, LOCKMODE lock);
extern void target_close(Target *target);

/* Has the role that privilege on every column and row? */
extern bool target_is_open_to(const Pipe *pipe, Oid role, AclMode privilege);

/* NULL if there is none. */
extern Column *target_match(const Target *target, const char *field);

/* Raises the error that INSERT would for a column that takes no value. */
extern void column_require_writable(const Column *column);

/* The text may be NULL. */
extern Datum column_from_text(Column *column, const char *text);

/* A JSON array or object, as json_populate_record() would take it. */
extern Datum column_from_json(Column *column, const char *json);

#endif
