/*
 * create.c
 *	  create_stream() and drop_stream().
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/comment.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "capture/slot_reserve.h"
#include "capture/status.h"
#include "catalog/access.h"
#include "catalog/private_table.h"
#include "internals/deadlock_check.h"
#include "refresh/inputs.h"
#include "refresh/manual.h"
#include "refresh/status.h"
#include "source/identity_dump.h"
#include "source/writers.h"
#include "stream/source.h"
#include "stream/start.h"
#include "stream/stream.h"
#include "util/owner.h"

#define DEFAULT_RETENTION (14 * USECS_PER_DAY)
#define MIN_RETENTION USECS_PER_SEC
#define MAX_RETENTION (36525 * USECS_PER_DAY)

PG_FUNCTION_INFO_V1(dt_create_stream);
PG_FUNCTION_INFO_V1(dt_drop_stream);

enum
{
	ARG_NAME,
	ARG_SOURCE,
	ARG_APPEND_ONLY,
	ARG_INSERT_ONLY,
	ARG_SHOW_INITIAL_ROWS,
	ARG_COLLAPSE_UPDATES,
	ARG_RETENTION,
	ARG_OR_REPLACE,
	ARG_IF_NOT_EXISTS,
	ARG_COMMENT
};

static void
execute(const char *statement)
{
	if (SPI_connect() != SPI_OK_CONNECT || SPI_execute(statement, false, 0) != SPI_OK_UTILITY)
		elog(ERROR, "could not execute \"%s\"", statement);
	SPI_finish();
	CommandCounterIncrement();
}

static void
refuse_both(FunctionCallInfo fcinfo, int first, int second, const char *names)
{
	if (access_flag(fcinfo, first) && access_flag(fcinfo, second))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s cannot both be true", names)));
}

static int64
retention_argument(FunctionCallInfo fcinfo)
{
	const Interval *interval;
	double microseconds;

	if (PG_ARGISNULL(ARG_RETENTION))
		return DEFAULT_RETENTION;
	interval = PG_GETARG_INTERVAL_P(ARG_RETENTION);
	microseconds = (double) interval->time + USECS_PER_DAY * ((double) interval->month * DAYS_PER_MONTH + interval->day);
	if (microseconds < MIN_RETENTION || microseconds > MAX_RETENTION)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("the retention of a stream must be between 1 second and 100 years")));
	return (int64) microseconds;
}

static Stream
read_options(FunctionCallInfo fcinfo)
{
	Stream stream = {.token = (int64) offset_new_epoch(), .retention = retention_argument(fcinfo)};

	access_require_argument(fcinfo, ARG_SOURCE, "source");
	refuse_both(fcinfo, ARG_OR_REPLACE, ARG_IF_NOT_EXISTS, "or_replace and if_not_exists");
	refuse_both(fcinfo, ARG_APPEND_ONLY, ARG_INSERT_ONLY, "append_only and insert_only");
	if (access_flag(fcinfo, ARG_APPEND_ONLY))
		stream.mode = STREAM_APPEND_ONLY;
	if (access_flag(fcinfo, ARG_INSERT_ONLY))
		stream.mode = STREAM_INSERT_ONLY;
	stream.show_initial_rows = access_flag(fcinfo, ARG_SHOW_INITIAL_ROWS);
	stream.collapse_updates = access_flag(fcinfo, ARG_COLLAPSE_UPDATES);
	stream.settings = owner_capture_settings();
	return stream;
}

static void
check_source(const RangeVar *name, Oid relid, Oid old_relid, void *arg)
{
	char kind = get_rel_relkind(relid);

	if (!OidIsValid(relid))
		return;
	if (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(kind), name->relname);
	if (!RELKIND_HAS_TABLE_AM(kind) && kind != RELKIND_PARTITIONED_TABLE && kind != RELKIND_VIEW &&
		kind != RELKIND_FOREIGN_TABLE)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not a table or view", name->relname)));
}

static void
find_source(Stream *stream, const RangeVar *name)
{
	Relation source = relation_open(RangeVarGetRelidExtended(name, AccessShareLock, 0, check_source, NULL), NoLock);
	TupleDesc desc = RelationGetDescr(source);

	stream->source = RelationGetRelid(source);
	if (RelationUsesLocalBuffers(source) || declaration_read(stream->source) != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("a stream cannot follow \"%s\": it is %s", name->relname,
						RelationUsesLocalBuffers(source) ? "temporary" : "a stream")));
	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped)
			stream->columns = lappend_int(stream->columns, i + 1);
	relation_close(source, NoLock);
}

static bool
has_same_columns(Oid view_oid, const Stream *stream)
{
	Relation view = relation_open(view_oid, AccessExclusiveLock);
	Relation source = relation_open(stream->source, NoLock);
	bool same = RelationGetDescr(view)->natts == list_length(stream->columns) + METADATA_COLUMNS;

	for (int i = 0; same && i < list_length(stream->columns); i++)
	{
		Form_pg_attribute old = TupleDescAttr(RelationGetDescr(view), i);
		Form_pg_attribute new = TupleDescAttr(RelationGetDescr(source), list_nth_int(stream->columns, i) - 1);

		same = strcmp(NameStr(old->attname), NameStr(new->attname)) == 0 && old->atttypid == new->atttypid &&
			   old->atttypmod == new->atttypmod && old->attcollation == new->attcollation;
	}
	relation_close(source, NoLock);
	relation_close(view, NoLock);
	return same;
}

/* Returns whether the old view can stay. */
static bool
make_way(const char *name, const Stream *stream)
{
	Oid old = stream_lookup(name, false);

	access_require_owner(old);
	if (has_same_columns(old, stream))
		return true;
	ereport(NOTICE,
			(errmsg("stream \"%s\" is created anew, without its grants", get_rel_name(old)),
			 errdetail("Its columns have changed.")));
	execute(psprintf("DROP VIEW %s", name));
	return false;
}

static Progress
first_progress(const Source *source)
{
	const Stream *stream = source->stream;
	Progress progress = {.relid = stream->relid, .fingerprint = source->fingerprint};
	ListCell *cell;

	foreach(cell, source->roots)
	{
		const Root *root = lfirst(cell);
		List **roots = root->inherit ? &progress.roots : &progress.only_roots;

		*roots = lappend_oid(*roots, root->relid);
		progress.columns = list_length(source->roots) == 1 ? root->columns : NIL;
	}
	progress.inserts_only = stream->mode != STREAM_STANDARD;
	progress.retention = stream->retention;
	progress.initial = stream->show_initial_rows;
	progress.creator = progress.consumer = U64FromFullTransactionId(GetTopFullTransactionId());
	return progress;
}

/* A dynamic table can rebuild once its input is ready, but a stream would have lost rows. */
static void
require_ready(Progress *progress, Oid root, uint64 epoch)
{
	if (get_rel_relkind(root) == RELKIND_MATVIEW)
	{
		if (status_read(root, NULL).epoch == 0)
			ereport(ERROR,
					(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					 errmsg("dynamic table \"%s\" has not had its first refresh", get_rel_name(root)),
					 errhint("Run SELECT dynamic_tables.refresh(%s) first.", quote_literal_cstr(access_qualified_name(root)))));
		return;
	}
	if (epoch == 0 && !extension_is_uncommitted())
		slot_report_no_room(ERROR);
	if (epoch == 0)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("cannot create a stream before change capture is ready"),
				 errdetail("Capture starts once CREATE EXTENSION has committed."),
				 errhint("Commit this transaction, and try again.")));
	progress->epoch = epoch;
}

/*
 * Whoever adds a partition or child has to see the stream.  Tables that have no
 * children are left out, so that a stream need not wait for their vacuums.
 */
static void
lock_parents(Oid relid)
{
	ListCell *cell;

	check_stack_depth();
	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE && !has_subclass(relid))
		return;
	LockRelationOid(relid, ShareUpdateExclusiveLock);
	foreach(cell, find_inheritance_children(relid, AccessShareLock))
		lock_parents(lfirst_oid(cell));
}

static void
start_following(const Source *source, uint64 epoch)
{
	Progress progress = first_progress(source);
	List *members;
	Cut *cut;
	ListCell *cell;

	foreach(cell, source->roots)
		require_ready(&progress, ((Root *) lfirst(cell))->relid, epoch);

	foreach(cell, progress.roots)
		lock_parents(lfirst_oid(cell));
	members = progress_members(&progress, AccessShareLock);
	stream_ddl_track(members);
	foreach(cell, members)
		writers_await_undecoded(lfirst_oid(cell));

	members = lappend_oid(members, progress.relid);
	foreach(cell, offset_read_all(progress.relid))
	{
		const LogOffset *offset = lfirst(cell);

		if (!list_member_oid(members, offset->source))
			inputs_abandon(progress.relid, offset->source);
		else if (offset->departure != NULL)
			offset_delete_one(progress.relid, offset);
	}
	cut = stream_ddl_cut_now();
	foreach(cell, members)
		stream_ddl_start_at(&progress, lfirst_oid(cell), cut);

	progress.creator_command = GetCurrentCommandId(true);
	progress.renewed_at = GetCurrentTimestamp();
	private_table_delete_all(PRIVATE_STREAM_GAPS, progress.relid);
	progress_write(&progress);
}

static void
start_stream(Stream *declared, uint64 epoch)
{
	const Source *source;

	declaration_write_options(declared);
	declared->settings = list_concat(declared->settings, source_capture_settings(declaration_read(declared->relid)));
	declaration_write_options(declared);
	source = source_open(declaration_read(declared->relid));
	source_check_reader(source->stream);
	declared->key = source_find_key(source);
	declaration_write_options(declared);
	start_following(source, epoch);
	identity_dump_record(declared->relid);
}

Datum
dt_create_stream(PG_FUNCTION_ARGS)
{
	RangeVar *name = access_name_argument(fcinfo, ARG_NAME);
	Stream stream = read_options(fcinfo);
	uint64 epoch;
	Oid schema;
	const char *qualified;
	bool in_place = false;

	manual_require_writable("create_stream()");

	epoch = capture_await_epoch();
	schema = RangeVarGetCreationNamespace(name);
	if (isAnyTempNamespace(schema))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("a stream cannot be temporary")));
	qualified = quote_qualified_identifier(get_namespace_name(schema), name->relname);
	if (access_flag(fcinfo, ARG_IF_NOT_EXISTS) && OidIsValid(get_relname_relid(name->relname, schema)))
	{
		ereport(NOTICE, (errmsg("relation \"%s\" already exists, skipping", name->relname)));
		PG_RETURN_VOID();
	}

	deadlock_become_victim();
	find_source(&stream, access_name_argument(fcinfo, ARG_SOURCE));
	if (access_flag(fcinfo, ARG_OR_REPLACE) && OidIsValid(get_relname_relid(name->relname, schema)))
		in_place = make_way(qualified, &stream);
	execute(psprintf("CREATE %sVIEW %s AS %s", in_place ? "OR REPLACE " : "", qualified, declaration_query(&stream)));
	stream.relid = get_relname_relid(name->relname, schema);
	start_stream(&stream, epoch);
	if (!PG_ARGISNULL(ARG_COMMENT))
		CreateComments(stream.relid, RelationRelationId, 0, access_optional_text(fcinfo, ARG_COMMENT));
	PG_RETURN_VOID();
}

Datum
dt_drop_stream(PG_FUNCTION_ARGS)
{
	const RangeVar *name = access_name_argument(fcinfo, 0);
	Oid relid = stream_lookup(access_optional_text(fcinfo, 0), access_flag(fcinfo, 1));

	if (OidIsValid(relid))
		execute(psprintf("DROP VIEW %s%s", access_qualified_name(relid), access_flag(fcinfo, 2) ? " CASCADE" : ""));
	else
		ereport(NOTICE, (errmsg("stream \"%s\" does not exist, skipping", name->relname)));
	PG_RETURN_VOID();
}
