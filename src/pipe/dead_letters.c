/*
 * dead_letters.c
 *	  Keep the records that a batch rejected, and let users correct or discard them.
 *
 * A dead letter is a row in the pipe's table of dead letters, with a record, its error, and the
 * options that it takes to read the record again.  Its sender is the role that appended the record
 * or last corrected it.  The pipe's owner sees every dead letter, and other roles see those that
 * they sent.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "pipe/dead_letters.h"

PG_FUNCTION_INFO_V1(dt_edit_dead_letter);

static char *
current_user_name(void)
{
	return GetUserNameFromId(GetUserId(), false);
}

const char *
dead_letters_sender_filter(const Pipe *pipe)
{
	return pipe_is_own(pipe) ? NULL : current_user_name();
}

/*
 * The text of a record that could not be decoded, with each zero byte and each byte beyond ASCII
 * as \xNN.
 */
static text *
printable(const PipeRecord *record)
{
	StringInfoData out;

	initStringInfo(&out);
	for (int i = 0; i < record->length; i++)
	{
		if (record->text[i] == '\0' || IS_HIGHBIT_SET(record->text[i]))
			appendStringInfo(&out, "\\x%02x", (unsigned char) record->text[i]);
		else
			appendStringInfoChar(&out, record->text[i]);
	}
	return cstring_to_text_with_len(out.data, out.len);
}

/*
 * Add the row that dead_letters_of() describes.  An error from the INSERT keeps its detail only if
 * "may_quote_target".
 */
static void
add_letter(PipeRows *letters, const PipeRecord *record, bool may_quote_target)
{
	const Rejection *rejection = record->rejection;
	bool is_from_target = record->fields != NULL;
	const char *texts[] = {unpack_sql_state(rejection->sqlstate), rejection->message,
						   may_quote_target || !is_from_target ? rejection->detail : NULL,
						   rejection->hint, rejection->column};
	const text *original = cstring_to_text_with_len(record->text, record->length);
	Datum values[3 + lengthof(texts)] = {Int64GetDatum(record->position),
										 PointerGetDatum(record->is_decoded ? original : printable(record)),
										 PointerGetDatum(original)};
	bool nulls[lengthof(values)] = {false, false, record->is_decoded};

	for (size_t i = 0; i < lengthof(texts); i++)
	{
		nulls[3 + i] = texts[i] == NULL;
		values[3 + i] = texts[i] != NULL ? CStringGetTextDatum(texts[i]) : (Datum) 0;
	}
	tuplestore_putvalues(letters->store, letters->layout, values, nulls);
}

PipeRows *
dead_letters_of(const PipeBatch *batch)
{
	/*
	 * The detail of a constraint's error quotes what the current user may read in the target.  The
	 * pipe's owner sees every dead letter, and must not learn more from one than it could read
	 * itself.
	 */
	bool may_quote_target = batch->pipe->owner == GetUserId() || target_allows_all_rows(batch->pipe, batch->pipe->owner, ACL_SELECT);
	PipeRows *letters = rows_begin((Oid[]){INT8OID, TEXTOID, BYTEAOID, TEXTOID, TEXTOID, TEXTOID, TEXTOID, TEXTOID, InvalidOid});
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "dead letter", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (int i = 0; i < batch->nrecords; i++)
	{
		if (batch->records[i].rejection == NULL)
			continue;
		CHECK_FOR_INTERRUPTS();
		add_letter(letters, &batch->records[i], may_quote_target);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return letters;
}

void
dead_letters_store(const PipeBatch *batch, const BatchFormat *format, const char *channel, const char *offset_token)
{
	PipeTableStatement statement = {
		"INSERT INTO {LETTERS} (channel, offset_token, options, sender, "
		"position, row_text, row_bytes, sqlstate, message, detail, hint, column_name) "
		"SELECT $1, $2, (SELECT $3::jsonb), $4, * FROM input",
		{channel, offset_token, format_to_json(format), current_user_name()},
		.input = dead_letters_of(batch)};

	pipe_tables_run(batch->pipe, &statement);
	rows_end(statement.input);
}

/* A column of a row of the view dead_letters, as text.  NULL if it is null and not required. */
static char *
view_value(const TriggerData *trigger, HeapTuple row, const char *column, bool is_required)
{
	TupleDesc layout = RelationGetDescr(trigger->tg_relation);
	char *value = SPI_getvalue(row, layout, SPI_fnumber(layout, column));

	if (value == NULL && is_required)
		ereport(ERROR, (errcode(ERRCODE_NOT_NULL_VIOLATION), errmsg("the %s of a dead letter must not be null", column)));
	return value;
}

/* Raise an error if an UPDATE changes any column but row_text and options. */
static void
require_only_corrections(const TriggerData *trigger)
{
	TupleDesc layout = RelationGetDescr(trigger->tg_relation);

	for (int i = 0; i < layout->natts; i++)
	{
		const char *column = NameStr(TupleDescAttr(layout, i)->attname);
		const char *old;
		const char *new;

		if (strcmp(column, "row_text") == 0 || strcmp(column, "options") == 0)
			continue;
		old = view_value(trigger, trigger->tg_trigtuple, column, false);
		new = view_value(trigger, trigger->tg_newtuple, column, false);
		if (old != new && (old == NULL || new == NULL || strcmp(old, new) != 0))
			ereport(ERROR,
					(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					 errmsg("cannot change the %s of a dead letter", column),
					 errhint("Only row_text and options can be corrected.")));
	}
}

/*
 * Make the statement apply an UPDATE of the view.  The user becomes the dead letter's sender,
 * because a replay trusts the row only as far as it trusts the role that wrote it.
 */
static void
prepare_correction(PipeTableStatement *statement, const TriggerData *trigger)
{
	const char *options = view_value(trigger, trigger->tg_newtuple, "options", true);

	require_only_corrections(trigger);
	(void) format_parse(DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(options))));
	statement->parameters[2] = view_value(trigger, trigger->tg_newtuple, "row_text", true);
	statement->parameters[3] = options;
	statement->parameters[4] = current_user_name();
	statement->sql = "UPDATE {LETTERS} SET row_text = $3, row_bytes = CASE WHEN row_text = $3 THEN row_bytes END, "
					 "options = $4::jsonb, sender = $5 WHERE id = $1::bigint AND ($2 IS NULL OR sender = $2)";
}

/*
 * The trigger INSTEAD OF UPDATE OR DELETE on the view dead_letters.  It skips rows that the user
 * may not see.
 */
Datum
dt_edit_dead_letter(PG_FUNCTION_ARGS)
{
	const TriggerData *trigger = (TriggerData *) fcinfo->context;
	PipeTableStatement statement = {"DELETE FROM {LETTERS} WHERE id = $1::bigint AND ($2 IS NULL OR sender = $2)"};
	HeapTuple row;
	const Pipe *pipe;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_INSTEAD(trigger->tg_event) || TRIGGER_FIRED_BY_INSERT(trigger->tg_event))
		ereport(ERROR,
				(errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				 errmsg("this function must be a trigger INSTEAD OF UPDATE OR DELETE")));
	row = trigger->tg_trigtuple;
	pipe = pipe_read_in(get_namespace_oid(view_value(trigger, row, "schema_name", true), true),
						view_value(trigger, row, "pipe", true));
	if (pipe == NULL || !(pipe_is_own(pipe) || pipe_is_usable(pipe)))
		return PointerGetDatum(NULL);

	statement.parameters[0] = view_value(trigger, row, "id", true);
	statement.parameters[1] = dead_letters_sender_filter(pipe);
	if (TRIGGER_FIRED_BY_UPDATE(trigger->tg_event))
	{
		prepare_correction(&statement, trigger);
		row = trigger->tg_newtuple;
	}
	return PointerGetDatum(pipe_tables_run(pipe, &statement) > 0 ? row : NULL);
}
