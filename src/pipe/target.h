/*
 * target.h
 *	  Open a pipe's target, match the names of fields to its columns, and convert values for them.
 */
#ifndef DT_PIPE_TARGET_H
#define DT_PIPE_TARGET_H

#include "nodes/parsenodes.h"
#include "storage/lockdefs.h"
#include "utils/hsearch.h"
#include "utils/relcache.h"

#include "pipe/pipe.h"

/* How a column's values are read, which depends on its base type. */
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

typedef struct TargetColumn
{
	Form_pg_attribute attribute;
	const char *name; /* NULL for a dropped column */
	ColumnKind kind;

	/*
	 * For column_from_text() and column_from_json(), which set up the fields below in this context
	 * on first use.
	 */
	MemoryContext context;
	FmgrInfo input;
	Oid input_parameter;
	FmgrInfo populate; /* json_populate_record() */
	TupleDesc wrapper; /* a row type with just this column */
} TargetColumn;

/* The open table that a pipe loads into. */
typedef struct PipeTarget
{
	Relation table;
	TargetColumn *columns; /* by attribute number, less one */
	int ncolumns;
	TargetColumn *record_column; /* takes each record whole, or NULL */
	HTAB *names;				 /* for target_match() */
} PipeTarget;

/*
 * Open and lock the pipe's target.  Raises an error if a pipe cannot load into it, or if it lacks
 * the record column.  target_close() keeps the lock.
 */
extern PipeTarget *target_open(const Pipe *pipe, LOCKMODE lock);
extern void target_close(PipeTarget *target);

/* Has the role this privilege on every column of the target, with no row-level security to limit it? */
extern bool target_allows_all_rows(const Pipe *pipe, Oid role, AclMode privilege);

/*
 * The column that a field names, exactly or else in any case.  NULL if there is none, or if
 * several match.
 */
extern TargetColumn *target_match(const PipeTarget *target, const char *field);

/* If the column is GENERATED ALWAYS, raise the error that INSERT would. */
extern void column_require_writable(const TargetColumn *column);

/* Call the column's input function.  The text may be NULL, which a domain may refuse. */
extern Datum column_from_text(TargetColumn *column, const char *text);

/* Convert a JSON array or object for an array or composite column, as json_populate_record() would. */
extern Datum column_from_json(TargetColumn *column, const char *json);

#endif
