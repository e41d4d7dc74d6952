/*
 * redefinition.c
 *	  Find out which streams a statement redefines.
 *
 * Few statements tell by their text what they do to a view, which may reach a function through
 * the bodies of others.  So the views that a statement may concern are looked at before and after.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_rewrite.h"
#include "miscadmin.h"
#include "rewrite/rewriteSupport.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "catalog/extension.h"
#include "catalog/private_table.h"
#include "internals/deadlock_check.h"
#include "stream/progress.h"
#include "stream/redefinition.h"
#include "util/attempt.h"

static void
add_dependencies(StreamReach *reach, Oid view)
{
	Relation catalog = table_open(DependRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;

	ScanKeyInit(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(RewriteRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(get_rewrite_oid(view, ViewSelectRuleName, true)));
	scan = systable_beginscan(catalog, DependDependerIndexId, true, NULL, lengthof(keys), keys);
	for (HeapTuple row; (row = systable_getnext(scan)) != NULL;)
	{
		Form_pg_depend form = (Form_pg_depend) GETSTRUCT(row);

		if (form->refclassid != RelationRelationId)
			reach->uses_objects |= view != reach->stream;
		else if (form->refobjid != view)
			reach->relations = list_append_unique_oid(reach->relations, form->refobjid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

List *
redefinition_reaches(void)
{
	List *reaches = NIL;
	ListCell *cell;

	foreach(cell, private_table_keys(PRIVATE_STREAMS))
	{
		StreamReach *reach = palloc0(sizeof(StreamReach));

		reach->stream = lfirst_oid(cell);
		add_dependencies(reach, reach->stream);

		/* The list grows meanwhile. */
		for (int i = 0; i < list_length(reach->relations); i++)
			if (get_rel_relkind(list_nth_oid(reach->relations, i)) == RELKIND_VIEW)
			{
				reach->is_on_view = true;
				add_dependencies(reach, list_nth_oid(reach->relations, i));
			}
		reaches = lappend(reaches, reach);
	}
	return reaches;
}

/* Fill in a ViewState, as far as no error is raised. */
static void
look(void *arg)
{
	ViewState *state = arg;
	const Stream *stream;
	const StreamProgress *progress;
	const StreamSource *source;
	SavedIdentity caller;

	deadlock_become_victim();
	LockRelationOid(state->stream, AccessShareLock);
	stream = OidIsValid(installed_extension()) ? declaration_read(state->stream) : NULL;
	progress = stream != NULL ? progress_read(state->stream) : NULL;
	if (progress == NULL || progress_stale_reason(state->stream) != NULL || get_rel_relkind(stream->source) != RELKIND_VIEW)
		return;
	caller = owner_enter(stream->owner, stream->settings);
	state->meaning = view_meaning(stream);
	owner_leave(caller);

	source = stream_source_open(stream);
	state->can_follow = true;
	state->is_admitted = stream_source_is_unchanged(source, progress->fingerprint);
	state->joins = source->joins;
	state->roots = source->roots;
}

ViewState *
redefinition_look(Oid stream)
{
	ViewState *state = palloc0(sizeof(ViewState));
	ErrorData *error;

	state->stream = stream;
	error = attempt_and_undo(look, state);
	if (error != NULL && (error_is_interruption(error) || error_is_contention(error) || error_is_shortage(error)))
		ReThrowError(error);
	return state;
}

static bool
have_same_roots(const ViewState *before, const ViewState *after)
{
	ListCell *a;
	ListCell *b;

	forboth(a, before->roots, b, after->roots)
	{
		const StreamRoot *former = lfirst(a);
		const StreamRoot *root = lfirst(b);

		if (former->relid != root->relid || former->inherit != root->inherit || !equal(former->columns, root->columns))
			return false;
	}
	return list_length(before->roots) == list_length(after->roots);
}

bool
redefinition_is_between(const ViewState *before, const ViewState *after)
{
	/* A stream that is stale already has nothing to keep, and neither has one that the statement dropped. */
	if (before->meaning == NULL || (before->can_follow && !before->is_admitted) || get_rel_name(before->stream) == NULL)
		return false;
	if (after->meaning == NULL || !delta_meaning_admits(&after->meaning->exact, before->meaning->exact.digest, PG_UINT64_MAX))
		return true;
	return before->can_follow && !(after->can_follow && after->is_admitted && have_same_roots(before, after));
}
