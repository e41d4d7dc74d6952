/*
 * load_fillfactor.c
 *	  Load a heap so that its pages keep room for updates.
 *
 * An update that fits in its row's page touches no index.  So while rows are loaded,
 * this file lowers the fillfactor in the relation's cache entry.  If the entry is
 * rebuilt meanwhile, or an error leaves it changed, only the density of pages is
 * affected.
 *
 * Why it is needed: with a stored fillfactor, PostgreSQL prunes a page after nearly
 * every update, which costs more than the room saves.  The option would also show in
 * the user's definition and dumps.  Setting and resetting it around each load would
 * write pg_class in every refresh that inserts a row, and wait for VACUUM.
 *
 * What would break it: a heap that takes its fillfactor from elsewhere than
 * rd_options, or a relation cache that shares rd_options between relations or
 * processes.
 *
 * Test: test/t/032_internals.pl.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "internals/load_fillfactor.h"

/* Pruning starts when less than a tenth of a page is free. */
#define LOAD_FILLFACTOR 85

/* The options of a relation that has none, allocated as long as the relation's cache entry lasts. */
static bytea *
default_options(Relation heap)
{
	Datum option = CStringGetTextDatum("fillfactor=100");
	ArrayType *list = construct_array(&option, 1, TEXTOID, -1, false, TYPALIGN_INT);
	bytea *options = heap_reloptions(heap->rd_rel->relkind, PointerGetDatum(list), true);

	return memcpy(MemoryContextAlloc(GetMemoryChunkContext(heap), VARSIZE(options)), options, VARSIZE(options));
}

bool
load_fillfactor_begin(Relation heap)
{
	if (heap->rd_rel->relam != HEAP_TABLE_AM_OID ||
		RelationGetFillFactor(heap, HEAP_DEFAULT_FILLFACTOR) != HEAP_DEFAULT_FILLFACTOR)
		return false;
	if (heap->rd_options == NULL)
		heap->rd_options = default_options(heap);
	((StdRdOptions *) heap->rd_options)->fillfactor = LOAD_FILLFACTOR;
	return true;
}

void
load_fillfactor_end(Relation heap, bool begun)
{
	if (begun && heap->rd_options != NULL)
		((StdRdOptions *) heap->rd_options)->fillfactor = HEAP_DEFAULT_FILLFACTOR;
}
