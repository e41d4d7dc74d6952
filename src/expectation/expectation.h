/*
 * expectation.h
 *	  Judge a dynamic table's rows by its expectations.
 *
 * Callers hold the table's refresh lock.  To judge rows, they have become its
 * owner, and have pushed a snapshot that shows it as the last refresh left it.
 */
#ifndef DT_EXPECTATION_EXPECTATION_H
#define DT_EXPECTATION_EXPECTATION_H

#include "utils/relcache.h"

#include "catalog/definition.h"
#include "delta/rowset.h"

/* What the last refresh found. */
typedef struct ExpectationCount
{
	bool known;
	int64 violations;
	uint64 basis;	   /* of the condition that was counted by */
	const char *error; /* why the condition cannot be used; or NULL */
} ExpectationCount;

/*
 * Before a refresh writes "rows": all of the table's if "whole", or else its
 * consolidated changes.  Stores the new counts, and raises an error for a row
 * that violates an expectation that fails.  The caller keeps the set.
 */
extern void expectations_check(Relation table, const Definition *definition, RowSet *rows, bool whole);

/* The same for a refresh that writes nothing, since DDL may have changed what a condition means. */
extern void expectations_check_unchanged(Relation table, const Definition *definition);

/* Is it that error?  Computing the rows in another way would not help. */
extern bool expectation_raised(const ErrorData *error);

/* The same for a new expectation, and the rows that the table has. */
extern void expectation_check_stored(Relation table, const Definition *definition, const Expectation *expectation);

extern ExpectationCount expectation_read_count(Oid relid, const char *name);

/* Delete the count of one expectation, or with NULL those of all. */
extern void expectation_forget(Oid relid, const char *name);

#endif
