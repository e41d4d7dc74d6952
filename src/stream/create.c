/*
 * create.c
 *	  The SQL functions create_stream() and drop_stream().
 *
 * Creating a stream makes its view (declaration.c), checks and plans its source
 * (source.c), and then stores its progress and first offsets.  All of that commits with
 * the caller's transaction.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/comment.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "capture/status.h"
#include "catalog/access.h"
#include "catalog/locks.h"
#include "catalog/private_table.h"
#include "catalog/relation.h"
#include "internals/deadlock_check.h"
#include "refresh/manual.h"
#include "source/identity_dump.h"
#include "stream/discard.h"
#include "stream/function_locks.h"
#include "stream/gap.h"
#include "stream/key.h"
#include "stream/restored.h"
#include "stream/saved.h"
#include "stream/source.h"
#include "stream/start.h"
#include "stream/stream.h"
#include "util/arguments.h"
#include "util/owner.h"

#define DEFAULT_RETENTION (14 * USECS_PER_DAY)
#define MIN_RETENTION USECS_PER_SEC
#define MAX_RETENTION (36525 * USECS_PER_DAY)

PG_FUNCTION_INFO_V1(dt_create_stream);
PG_FUNCTION_INFO_V1(dt_drop_stream);

/* The arguments of create_stream().  In its overload, ARG_APPEND_ONLY and ARG_EVERY_CHANGE change places. */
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
	ARG_COMMENT,
	ARG_EVERY_CHANGE
};

static void
execute(const char *statement)
{
	if (SPI_connect() != SPI_OK_CONNECT || SPI_execute(statement, false, 0) != SPI_OK_UTILITY)
		elog(ERROR, "could not execute \"%s\"", statement);
	SPI_finish();
	CommandCounterIncrement();
}

/* A Boolean argument of either create_stream(). */
static bool
option_flag(FunctionCallInfo fcinfo, int number)
{
	if (PG_NARGS() <= ARG_EVERY_CHANGE)
		return number != ARG_EVERY_CHANGE && argument_flag(fcinfo, number);
	if (number == ARG_APPEND_ONLY || number == ARG_EVERY_CHANGE)
		number = ARG_APPEND_ONLY + ARG_EVERY_CHANGE - number;
	return argument_flag(fcinfo, number);
}

/* The overload also requires EXECUTE on the function without every_change, so that one REVOKE closes both. */
static void
require_plain_execute(FunctionCallInfo fcinfo)
{
	static const Oid types[] = {TEXTOID, TEXTOID, BOOLOID, BOOLOID, BOOLOID, BOOLOID, INTERVALOID, BOOLOID, BOOLOID, TEXTOID};

	if (PG_NARGS() > ARG_EVERY_CHANGE)
		argument_require_overload(fcinfo, lengthof(types), types);
}

/* Raise an error if the Boolean arguments numbered "first" and "second" are both true. */
static void
refuse_both(FunctionCallInfo fcinfo, int first, int second, const char *names)
{
	if (option_flag(fcinfo, first) && option_flag(fcinfo, second))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s cannot both be true", names)));
}

/* The argument "retention" in microseconds, where a month has 30 days. */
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

/* The part of the declaration that the arguments and the session's settings give. */
static Stream
read_options(FunctionCallInfo fcinfo)
{
	Stream stream = {.token = (int64) offset_new_epoch(), .retention = retention_argument(fcinfo)};

	argument_require(fcinfo, ARG_SOURCE, "source");
	refuse_both(fcinfo, ARG_OR_REPLACE, ARG_IF_NOT_EXISTS, "or_replace and if_not_exists");
	refuse_both(fcinfo, ARG_APPEND_ONLY, ARG_INSERT_ONLY, "append_only and insert_only");
	if (option_flag(fcinfo, ARG_APPEND_ONLY))
		stream.mode = STREAM_APPEND_ONLY;
	if (argument_flag(fcinfo, ARG_INSERT_ONLY))
		stream.mode = STREAM_INSERT_ONLY;
	stream.show_initial_rows = argument_flag(fcinfo, ARG_SHOW_INITIAL_ROWS);
	stream.collapse_updates = argument_flag(fcinfo, ARG_COLLAPSE_UPDATES);
	stream.every_change = option_flag(fcinfo, ARG_EVERY_CHANGE);
	stream.settings = owner_capture_settings();
	return stream;
}

/* A callback for RangeVarGetRelidExtended(), so that nobody can lock a relation that they may not read. */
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

/* Look up the source, take AccessShareLock on it, and set stream->source and stream->columns. */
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

/*
 * Has an existing stream's view just the columns that the new stream needs?  Takes
 * AccessExclusiveLock on the view.
 */
static bool
has_same_columns(Oid view_oid, const Stream *stream)
{
	Relation view = relation_open(view_oid, AccessExclusiveLock);
	Relation source = relation_open(stream->source, NoLock);
	bool same = RelationGetDescr(view)->natts == list_length(stream->columns) + declaration_metadata_columns(stream);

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

/*
 * Prepare to replace the stream of this name.  Returns true if CREATE OR REPLACE VIEW can
 * keep its view, with the grants on it.  Otherwise drops the view and returns false.
 */
static bool
prepare_to_replace(const char *name, const Stream *stream)
{
	Oid old = stream_lookup(name, false);

	access_require_owner(old);
	if (has_same_columns(old, stream))
	{
		discard_report(discard_measure(old));
		return true;
	}
	ereport(NOTICE,
			(errmsg("stream \"%s\" is created anew, without its grants", get_rel_name(old)),
			 errdetail("Its columns have changed.")));
	execute(psprintf("DROP VIEW %s", name));
	return false;
}

/*
 * Turn the view that was just created into a stream.  The label is written three times,
 * since declaration_read() needs a label, planning needs the settings that the source's
 * view reads, and the key comes from the plan.
 */
static void
start_stream(Stream *declared, uint64 epoch)
{
	const StreamSource *source;

	declaration_write_options(declared);
	function_locks_take(declaration_read(declared->relid));
	declared->settings = list_concat(declared->settings, stream_source_read_settings(declaration_read(declared->relid)));
	declaration_write_options(declared);
	source = stream_source_open(declaration_read(declared->relid));
	stream_source_check_reader(source->stream);
	declared->key = stream_source_find_key(source);
	declared->folded_key = key_columns_with_own_equality(source, declared->key);
	declaration_write_options(declared);
	saved_delete_all(declared->relid);
	gap_forget(declared->relid);
	restored_forget(declared->relid);
	private_table_delete_all(PRIVATE_STREAMS, declared->relid);
	stream_start_anew(source, epoch, NULL);
	identity_dump_record(declared->relid);
}

Datum
dt_create_stream(PG_FUNCTION_ARGS)
{
	RangeVar *name = argument_name(fcinfo, ARG_NAME);
	Stream stream = read_options(fcinfo);
	uint64 epoch;
	Oid schema;
	const char *qualified;
	bool in_place = false;

	require_plain_execute(fcinfo);
	manual_require_writable("create_stream()");

	epoch = capture_await_epoch();
	schema = RangeVarGetCreationNamespace(name);
	if (isAnyTempNamespace(schema))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("a stream cannot be temporary")));
	qualified = quote_qualified_identifier(get_namespace_name(schema), name->relname);
	if (argument_flag(fcinfo, ARG_IF_NOT_EXISTS) && OidIsValid(get_relname_relid(name->relname, schema)))
	{
		ereport(NOTICE, (errmsg("relation \"%s\" already exists, skipping", name->relname)));
		PG_RETURN_VOID();
	}

	deadlock_become_victim();
	if (get_rel_relkind(RangeVarGetRelid(argument_name(fcinfo, ARG_SOURCE), NoLock, true)) == RELKIND_VIEW)
		lock_take(InvalidOid, LOCK_TO_ADOPT_VIEW, 0);
	find_source(&stream, argument_name(fcinfo, ARG_SOURCE));
	if (argument_flag(fcinfo, ARG_OR_REPLACE) && OidIsValid(get_relname_relid(name->relname, schema)))
		in_place = prepare_to_replace(qualified, &stream);
	execute(psprintf("CREATE %sVIEW %s AS %s", in_place ? "OR REPLACE " : "", qualified, declaration_query(&stream)));
	stream.relid = get_relname_relid(name->relname, schema);
	start_stream(&stream, epoch);
	if (!PG_ARGISNULL(ARG_COMMENT))
		CreateComments(stream.relid, RelationRelationId, 0, argument_optional_text(fcinfo, ARG_COMMENT));
	PG_RETURN_VOID();
}

Datum
dt_drop_stream(PG_FUNCTION_ARGS)
{
	const RangeVar *name = argument_name(fcinfo, 0);
	Oid relid = stream_lookup(argument_optional_text(fcinfo, 0), argument_flag(fcinfo, 1));

	if (OidIsValid(relid))
		execute(psprintf("DROP VIEW %s%s", relation_qualified_name(relid), argument_flag(fcinfo, 2) ? " CASCADE" : ""));
	else
		ereport(NOTICE, (errmsg("stream \"%s\" does not exist, skipping", name->relname)));
	PG_RETURN_VOID();
}
