/*
 * load_fillfactor.c
 *	  Load a heap so that its pages keep room for updates.
 *
 * An update that fits in its row's page touches no index.  A stored fillfactor
 * would give that too, but PostgreSQL then prunes a page after nearly every
 * update, which costs more than it saves.  So only the relation's cache entry
 * is changed.  If the entry is rebuilt meanwhile, or an error leaves it changed,
 * no more than the density of pages is affected.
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
#define ROOMY_FILLFACTOR 85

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
	((StdRdOptions *) heap->rd_options)->fillfactor = ROOMY_FILLFACTOR;
	return true;
}

void
load_fillfactor_end(Relation heap, bool begun)
{
	if (begun && heap->rd_options != NULL)
		((StdRdOptions *) heap->rd_options)->fillfactor = HEAP_DEFAULT_FILLFACTOR;
}
