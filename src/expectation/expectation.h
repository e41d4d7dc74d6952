/*
 * expectation.h
 *	  Check a dynamic table's rows against its expectations, and count the violations.
 *
 * To check rows, callers have become the table's owner, and have pushed a snapshot that shows the
 * table as the last refresh left it.
 */
#ifndef DT_EXPECTATION_EXPECTATION_H
#define DT_EXPECTATION_EXPECTATION_H

#include "utils/relcache.h"

#include "catalog/definition.h"
#include "delta/rowset.h"

/* The stored count of one expectation. */
typedef struct ExpectationCount
{
	bool known; /* false if it was never counted, or there is an error */
	int64 violations;
	uint64 condition_hash; /* of the condition, as it was when the rows were counted */
	const char *error;	   /* why the condition cannot be used; or NULL */
} ExpectationCount;

/*
 * Check the rows that a refresh is about to write: all of the table's, or else its consolidated
 * changes.  Stores the new counts, and raises an error for a row that violates an expectation that
 * fails refreshes.  The caller holds the consumer lock, and keeps the set.
 */
extern void expectations_check(Relation table, const Definition *definition, RowSet *rows, bool is_whole_table);

/* The same for a refresh that writes nothing, since DDL may have changed what a condition means. */
extern void expectations_check_unchanged(Relation table, const Definition *definition);

/*
 * Is it the error of an expectation that fails refreshes?  Computing the rows in another way would
 * not help.
 */
extern bool expectation_raised(const ErrorData *error);

/*
 * Check the table's present rows against a new expectation, and store its count.  If the table is
 * not populated, only the condition is checked.  The caller holds LOCK_TO_REDEFINE.
 */
extern void expectation_check_stored(Relation table, const Definition *definition, const Expectation *expectation);

extern ExpectationCount expectation_read_count(Oid relid, const char *name);

/* Delete the count of one expectation of a table, or with a NULL name, the counts of all. */
extern void expectation_forget(Oid relid, const char *name);

#endif
