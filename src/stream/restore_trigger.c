/*
 * restore_trigger.c
 *	  Take the pieces that a restore inserts into _pending_changes.
 *
 * The values are read from their text here, in the restoring session, because that can run a
 * user's code, as the constraint of a domain in an array.  The stream's view and tables may be
 * incomplete at this point, so nothing else is looked at.
 *
 * A piece that cannot be read makes its stream stale, and the restore goes on.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/access.h"
#include "catalog/definition.h"
#include "catalog/locks.h"
#include "catalog/private_table.h"
#include "catalog/relation.h"
#include "catalog/scheduler_signal.h"
#include "stream/progress.h"
#include "stream/restored.h"
#include "stream/write_gate.h"
#include "util/attempt.h"
#include "util/owner.h"
#include "util/settings.h"
#include "util/text_settings.h"

PG_FUNCTION_INFO_V1(dt_restore_pending_changes);

/* A row that is being inserted. */
typedef struct InsertedPiece
{
	Oid stream;
	Datum values[DUMPED_COLUMNS];
	bool nulls[DUMPED_COLUMNS];
} InsertedPiece;

static void
refuse_piece(const char *cause)
{
	ereport(ERROR, (errcode(ERRCODE_INVALID_TEXT_REPRESENTATION), errmsg_internal("%s", cause)));
}

/* A list of fields, none of which may be NULL. */
static List *
unpack_names(Datum array, int least)
{
	List *names = dump_unpack_fields(array);

	if (list_length(names) < least || list_member_ptr(names, NULL))
		refuse_piece("a field is missing");
	return names;
}

static TupleDesc
describe_types(List *names)
{
	TupleDesc desc = CreateTemplateTupleDesc(list_length(names));
	ListCell *cell;

	if (list_length(names) > MaxHeapAttributeNumber)
		refuse_piece("a row has too many columns");
	foreach(cell, names)
	{
		Oid type = DatumGetObjectId(DirectFunctionCall1(regtypein, CStringGetDatum(lfirst(cell))));

		if (get_typtype(type) == '\0' || get_typtype(type) == TYPTYPE_PSEUDO)
			refuse_piece("a column has an invalid type");
		TupleDescInitEntry(desc, (AttrNumber) (foreach_current_index(cell) + 1), NULL, type, -1, 0);
	}
	return desc;
}

/* Read a piece's changes into a batch.  The values are read as the stream's owner. */
static void
read_changes(const InsertedPiece *inserted, BatchBuilder *batch)
{
	int level = dump_pin_settings();
	ChangeCodec codec = dump_decoder(describe_types(unpack_names(inserted->values[DUMPED_TYPES], 0)));
	List *fields = dump_unpack_fields(inserted->values[DUMPED_FIELDS]);
	SavedIdentity caller = owner_enter(relation_owner(inserted->stream), NIL);
	const LogChange *change;
	int position = 0;

	batch_begin(batch, codec.desc);
	while ((change = dump_decode_change(&codec, fields, &position)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		if (!changelog_pack(batch, codec.desc, change))
			refuse_piece("a row is too wide");
	}
	owner_leave(caller);
	text_settings_unpin(level);
}

/* The fields of a piece that has no changes, checked as far as their readers rely on them. */
static List *
read_fields(PieceKind kind, Datum array)
{
	List *fields = unpack_names(array, kind == PIECE_ROOT ? ROOT_COLUMNS : kind != PIECE_END);

	if (kind == PIECE_BEGIN && (strcmp(linitial(fields), DUMP_FORMAT_VERSION) != 0 || list_length(fields) != BEGIN_FIELDS))
		refuse_piece("they were dumped by a later version of the extension");
	return fields;
}

/* Have the writers of the stream's tables wait, and the scheduler load those that are dynamic tables. */
static void
announce_stream(Oid stream)
{
	ListCell *cell;

	write_gate_rearm();
	foreach(cell, restored_pieces(stream, NULL))
	{
		Oid root = ((RestoredPiece *) lfirst(cell))->kind == PIECE_ROOT ? restored_find_root(lfirst(cell)) : InvalidOid;

		if (get_rel_relkind(root) == RELKIND_MATVIEW)
			definition_announce(root);
	}
}

static void
store_piece(void *arg)
{
	const InsertedPiece *inserted = arg;
	const RestoredPiece *last = restored_last_piece(inserted->stream);
	RestoredPiece piece = {inserted->stream, DatumGetInt64(inserted->values[DUMPED_NUMBER]),
						   piece_kind_parse(TextDatumGetCString(inserted->values[DUMPED_KIND])), GetUserId()};
	BatchBuilder batch;

	if (piece.number != (last != NULL ? last->number + 1 : 0) || (last != NULL && last->kind == PIECE_END) ||
		(piece.kind != PIECE_LOST && (piece.kind == PIECE_BEGIN) != (last == NULL)))
		refuse_piece("a part of them is missing");
	if (piece_has_changes(piece.kind))
		read_changes(inserted, &batch);
	else
		piece.fields = read_fields(piece.kind, inserted->values[DUMPED_FIELDS]);

	if (piece.kind == PIECE_LOST)
		restored_give_up(piece.relid, psprintf("its dump could not carry its changes, because %s", (char *) linitial(piece.fields)));
	else
		restored_add_piece(&piece, piece_has_changes(piece.kind) ? &batch : NULL);
	if (piece.kind == PIECE_GAP)
		ereport(WARNING, (errmsg("the dump may lack some changes of stream \"%s\"", get_rel_name(piece.relid)),
						  errdetail("The reason is that %s.", (char *) linitial(piece.fields))));
	scheduler_signal_send(SCHEDULER_SIGNAL_STREAMS);
	if (piece.kind == PIECE_END)
		announce_stream(piece.relid);
}

/*
 * Find and lock the stream that is to get a piece.  Returns InvalidOid if there is none that
 * could take it, and warns of that at the first piece.
 */
static Oid
find_stream(const char *schema, const char *name, bool is_first)
{
	Oid relid = get_relname_relid(name, get_namespace_oid(schema, true));

	if (get_rel_relkind(relid) != RELKIND_VIEW || definition_read(relid)->stream_options == NIL)
	{
		if (is_first)
			ereport(WARNING, (errmsg("the pending changes of stream \"%s\" are not restored", name),
							  errdetail("Schema \"%s\" has no such stream.", schema)));
		return InvalidOid;
	}
	access_require_owner(relid);
	if (progress_read(relid) == NULL)
	{
		LockRelationOid(relid, AccessShareLock);
		lock_take(relid, LOCK_TO_REFRESH, 0);
	}
	if (get_rel_name(relid) != NULL && progress_read(relid) == NULL)
		return relid;
	if (is_first)
		ereport(WARNING, (errmsg("the pending changes of stream \"%s\" are not restored", name),
						  errdetail("The stream is in use here, so the rows that are loaded into its tables are changes.")));
	return InvalidOid;
}

/* Take a piece for a stream that has no progress.  A first piece replaces all that earlier restores left. */
static void
take_piece(InsertedPiece *inserted, bool is_first)
{
	ErrorData *error;

	if (is_first)
	{
		restored_forget(inserted->stream);
		private_table_delete_all(PRIVATE_STREAM_GAPS, inserted->stream);
	}
	if (progress_stale_reason(inserted->stream) != NULL)
		return;
	error = attempt_subtransaction(store_piece, inserted);
	if (error != NULL && (error_is_interruption(error) || error_is_shortage(error)))
		ReThrowError(error);
	if (error != NULL)
		restored_give_up(inserted->stream, psprintf("its changes could not be restored: %s", error->message));
	if (progress_stale_reason(inserted->stream) != NULL)
		ereport(WARNING, (errmsg("stream \"%s\" is stale: %s", get_rel_name(inserted->stream), progress_stale_reason(inserted->stream))));
}

/* Returns no row, so that the table stays empty. */
Datum
dt_restore_pending_changes(PG_FUNCTION_ARGS)
{
	const TriggerData *trigger = (TriggerData *) fcinfo->context;
	InsertedPiece inserted;
	bool is_first;

	settings_require_preload();
	if (!CALLED_AS_TRIGGER(fcinfo) || RelationGetRelid(trigger->tg_relation) != private_table_relid(DUMP_TABLE) ||
		!TRIGGER_FIRED_FOR_ROW(trigger->tg_event) || RelationGetNumberOfAttributes(trigger->tg_relation) != DUMPED_COLUMNS)
		ereport(ERROR,
				(errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				 errmsg("this function serves only as the trigger of %s.%s", EXTENSION_NAME, DUMP_TABLE)));
	heap_deform_tuple(trigger->tg_trigtuple, RelationGetDescr(trigger->tg_relation), inserted.values, inserted.nulls);
	if (memchr(inserted.nulls, true, sizeof(inserted.nulls)) != NULL)
		ereport(ERROR, (errcode(ERRCODE_NOT_NULL_VIOLATION), errmsg("%s.%s takes no null values", EXTENSION_NAME, DUMP_TABLE)));

	is_first = DatumGetInt64(inserted.values[DUMPED_NUMBER]) == 0;
	inserted.stream = find_stream(TextDatumGetCString(inserted.values[DUMPED_SCHEMA]),
								  TextDatumGetCString(inserted.values[DUMPED_STREAM]), is_first);
	if (OidIsValid(inserted.stream))
		take_piece(&inserted, is_first);
	return PointerGetDatum(NULL);
}
