/*
 * log_hint.c
 *	  Add a hint to the log's report of a dynamic table that reads a temporary table.
 *
 * The parser refuses such a materialized view before any other hook sees the statement, so the
 * report is all that can be changed.
 */
#include "postgres.h"

#include "tcop/tcopprot.h"

#include "commands/log_hint.h"
#include "util/settings.h"

void
log_hint_add(ErrorData *report)
{
	if (report->sqlerrcode == ERRCODE_FEATURE_NOT_SUPPORTED && report->hint == NULL && report->message_id != NULL &&
		strcmp(report->message_id, "materialized views must not use temporary tables or views") == 0 &&
		debug_query_string != NULL && strstr(debug_query_string, EXTENSION_NAME ".") != NULL)
		report->hint = MemoryContextStrdup(report->assoc_context,
										   "Use a permanent table: background workers cannot see a session's temporary relations.");
}
