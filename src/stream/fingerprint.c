/*
 * fingerprint.c
 *	  Tell whether a stream's view still means what it did.
 *
 * A statement that changes the meaning migrates the stream, and stores a new fingerprint.
 * So a fingerprint that differs tells of a change that no hook saw.
 *
 * A dump and pg_upgrade parse each view again from its text.  That gives functions and
 * operators other OIDs, and may give another tree even within one major version.  The text
 * differs between major versions too, and with each rename.  So a fingerprint has three parts:
 *
 * - The "catalogs" name the cluster, its major version and the stream's OID.
 * - The "exact" part is a digest of the query tree and of all that it reaches.  It counts only
 *   in the catalogs where it was made.
 * - The "outline" is a digest of what a dump keeps of the query (outline.c).  It counts in any
 *   other catalogs, until consuming stores all three anew.
 *
 * None of them depends on where the query stood in its statement.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"

#include "catalog/locks.h"
#include "delta/expr_walk.h"
#include "stream/fingerprint.h"
#include "stream/outline.h"
#include "stream/progress.h"
#include "stream/source.h"
#include "util/attempt.h"

/* The bits of a fingerprint that each part has. */
#define CATALOGS_BITS UINT64CONST(0xFFFFFF0000000000)
#define OUTLINE_BITS UINT64CONST(0x000000FFFF000000)
#define EXACT_BITS UINT64CONST(0x0000000000FFFFFF)

static uint64
hash_string(const char *string)
{
	return hash_bytes_extended((const unsigned char *) string, (int) strlen(string), 0);
}

/* Take out the columns that the view has gained since the stream was made, where they decide no row. */
static void
remove_later_columns(Query *view, const Stream *stream)
{
	ListCell *cell;

	foreach(cell, view->targetList)
	{
		const TargetEntry *target = lfirst(cell);

		if (!list_member_int(stream->columns, target->resno) && target->ressortgroupref == 0 &&
			!expression_returns_set((Node *) target->expr))
			view->targetList = foreach_delete_current(view->targetList, cell);
	}
}

static bool
is_whole_row(Node *node, void *arg)
{
	return IsA(node, Var) && ((Var *) node)->varattno == InvalidAttrNumber;
}

/*
 * Clear what a view that is parsed again may have otherwise, such as the lists of all its tables'
 * columns, and the mark of row security that binds someone else.  Only a whole row shows the names
 * of columns, so they stay if *keeps_names is set.
 */
static bool
clear_spelling(Node *node, void *keeps_names)
{
	if (IsA(node, Var))
	{
		((Var *) node)->varnosyn = 0;
		((Var *) node)->varattnosyn = 0;
	}
	else if (IsA(node, Query))
		((Query *) node)->hasRowSecurity = false;
	else if (IsA(node, TargetEntry) && !*(bool *) keeps_names)
		((TargetEntry *) node)->resname = NULL;
	else if (IsA(node, RangeTblEntry) && !*(bool *) keeps_names)
	{
		RangeTblEntry *entry = (RangeTblEntry *) node;

		entry->alias = entry->eref = NULL;
		entry->joinaliasvars = list_truncate(entry->joinaliasvars, entry->joinmergedcols);
		entry->joinleftcols = entry->joinrightcols = NIL;
	}
	return false;
}

ViewMeaning *
view_meaning(const Stream *stream)
{
	ViewMeaning *meaning = palloc0(sizeof(ViewMeaning));
	Query *query = copyObject(stream->select);
	bool keeps_names;

	Assert(GetUserId() == stream->owner);

	AcquireRewriteLocks(query, true, false);
	query = rt_fetch(1, linitial_node(Query, QueryRewrite(query))->rtable)->subquery;
	remove_later_columns(query, stream);

	meaning->outline = outline_of_query(query);

	keeps_names = expr_any(query, is_whole_row, NULL);
	(void) expr_any(query, clear_spelling, &keeps_names);
	meaning->exact = delta_meaning(query);
	meaning->outline += outline_of_functions(meaning->exact.functions);
	meaning->catalogs = hash_string(psprintf(UINT64_FORMAT " %d %u", GetSystemIdentifier(), PG_MAJORVERSION_NUM, stream->relid));
	return meaning;
}

uint64
view_fingerprint(const ViewMeaning *meaning)
{
	return (meaning->catalogs & CATALOGS_BITS) | (meaning->outline & OUTLINE_BITS) | (meaning->exact.digest & EXACT_BITS);
}

bool
view_fingerprint_admits(const ViewMeaning *now, uint64 then)
{
	if (((now->catalogs ^ then) & CATALOGS_BITS) == 0)
		return delta_meaning_admits(&now->exact, then, EXACT_BITS);
	return ((now->outline ^ then) & OUTLINE_BITS) == 0;
}

static void
update_fingerprint(void *arg)
{
	StreamProgress *progress = arg;
	const Stream *stream = declaration_read(progress->relid);
	const StreamSource *source;

	if (stream == NULL || get_rel_relkind(stream->source) != RELKIND_VIEW)
		return;
	source = stream_source_open(stream);
	if (!stream_source_is_unchanged(source, progress->fingerprint))
		return;
	progress->fingerprint = source->fingerprint;
	progress_write(progress);
}

void
view_fingerprint_renew(Oid stream)
{
	StreamProgress *progress;

	lock_take(stream, LOCK_TO_REFRESH, 0);
	progress = progress_read(stream);
	if (progress != NULL)
		update_fingerprint(progress);
}

/* A stream that cannot be opened now keeps its fingerprint, which these catalogs go on admitting. */
void
view_fingerprints_update(void)
{
	ListCell *cell;

	foreach(cell, progress_read_all())
	{
		ErrorData *error = attempt_subtransaction(update_fingerprint, lfirst(cell));

		if (error != NULL && (error_is_interruption(error) || error_is_contention(error)))
			ReThrowError(error);
	}
}
