/*
 * output.h
 *	  Write a refresh's outcome to the table and, for its consumers, to the log.
 *
 * Each of these brings the table's status up to date, for the caller to store.
 */
#ifndef DT_REFRESH_TARGET_OUTPUT_H
#define DT_REFRESH_TARGET_OUTPUT_H

#include "refresh/target/result.h"
#include "refresh/status.h"

/* Start from contents that no refresh made, and that the log does not explain. */
extern void output_adopt(Relation table, TableStatus *status);

/* These free the rows. */
extern ResultCounts output_apply(Relation table, TableStatus *status, List *key, RowSet *changes);
extern ResultCounts output_replace(Relation table, TableStatus *status, RowSet *rows);

#endif
