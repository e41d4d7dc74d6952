/*
 * publication_list.c
 *	  Leave unpublished tables out of the list of a publication's tables.
 *
 * A subscriber asks the publisher for that list, and fails if it lacks a listed table.  Every
 * way to ask ends in the function pg_get_publication_tables().  Once the executor has prepared
 * a call of that function, the call is pointed at a wrapper that skips the unpublished tables
 * (unpublished.c); see internals/srf_redirect.c.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"

#include "catalog/publication_list.h"
#include "catalog/unpublished.h"
#include "internals/srf_redirect.h"

/*
 * How many calls of pg_get_publication_tables() the executor has prepared in this process.  A
 * plan is searched for such calls only if this rose while the plan was started, so other
 * queries pay nothing.
 */
static uint64 calls_prepared;

/*
 * The wrapper.  pg_get_publication_tables() returns one row at each call, so call it until it
 * returns a table that is not marked, or has no more rows.
 */
static Datum
next_published_table(PG_FUNCTION_ARGS)
{
	for (;;)
	{
		Datum row = pg_get_publication_tables(fcinfo);
		bool is_null;

		if (((ReturnSetInfo *) fcinfo->resultinfo)->isDone != ExprMultipleResult ||
			!unpublished_is_marked(DatumGetObjectId(GetAttributeByName(DatumGetHeapTupleHeader(row), "relid", &is_null))))
			return row;
		CHECK_FOR_INTERRUPTS();
	}
}

void
publication_list_note_function(Oid function)
{
	if (function == F_PG_GET_PUBLICATION_TABLES)
		calls_prepared++;
}

uint64
publication_list_before_start(void)
{
	return calls_prepared;
}

void
publication_list_after_start(QueryDesc *query, uint64 calls_before)
{
	if (calls_prepared != calls_before)
		srf_redirect_calls(query, F_PG_GET_PUBLICATION_TABLES, next_published_table);
}
