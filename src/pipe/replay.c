/*
 * replay.c
 *	  The SQL function that loads the dead letters that now pass.
 *
 * A dead letter is locked before it is read, and deleted in the transaction that inserts its row,
 * so it loads once however many replays run at a time.  The rows are inserted as the current user.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"

#include "compat.h"
#include "pipe/boundary.h"
#include "pipe/dead_letters.h"

PG_FUNCTION_INFO_V1(dt_replay_dead_letters);

/* The limits of one batch of dead letters. */
#define LETTERS_AT_ONCE 100000
#define BYTES_AT_ONCE ((size_t) 32 * MEGABYTE)

/* The columns of LetterReplay.letters. */
enum
{
	LETTER_ID,
	LETTER_TEXT,
	LETTER_BYTES,
	LETTER_OPTIONS,
	LETTER_SENDER
};

typedef struct LetterReplay
{
	const Pipe *pipe;
	PipeRows *letters; /* all that were locked */
	int64 inserted;
	int64 rejected;
	int64 left; /* dead letters that may_replay_for() refused */
} LetterReplay;

/*
 * May the current user insert a row that "role" wrote?  A row that the role could not insert
 * itself must not get in on the current user's privileges.
 */
static bool
may_insert_for(const Pipe *pipe, Oid role)
{
	return role == GetUserId() || (OidIsValid(role) && target_allows_all_rows(pipe, role, ACL_INSERT));
}

/* The pipe's owner can write any dead letter under any sender's name, so both roles are checked. */
static bool
may_replay_for(const Pipe *pipe, const char *sender)
{
	return may_insert_for(pipe, get_role_oid(sender, true)) && may_insert_for(pipe, pipe->owner);
}

/*
 * The format of the current dead letter.  Neighbours mostly have the same options, so this returns
 * "last" if the options equal *last_options, and otherwise updates *last_options.
 */
static const BatchFormat *
format_of(const PipeRows *letters, const BatchFormat *last, const Jsonb **last_options)
{
	Jsonb *options = DatumGetJsonbPCopy(letters->slot->tts_values[LETTER_OPTIONS]);

	if (last != NULL && VARSIZE(options) == VARSIZE(*last_options) && memcmp(options, *last_options, VARSIZE(options)) == 0)
	{
		pfree(options);
		return last;
	}
	*last_options = options;
	return format_parse(options);
}

/*
 * Add the next dead letters to the batch, each with its ID as its position.  Returns false once
 * they have run out.
 */
static bool
fill_batch(LetterReplay *replay, PipeBatch *batch)
{
	const TupleTableSlot *slot = replay->letters->slot;
	const BatchFormat *format = NULL;
	const Jsonb *options = NULL;
	size_t size = 0;

	while (batch->nrecords < LETTERS_AT_ONCE && size < BYTES_AT_ONCE)
	{
		bool is_text;
		const text *row;

		if (!rows_next(replay->letters))
			return false;
		if (!may_replay_for(replay->pipe, rows_text(replay->letters, LETTER_SENDER)))
		{
			replay->left++;
			continue;
		}
		is_text = slot->tts_isnull[LETTER_BYTES];
		row = DatumGetTextPCopy(slot->tts_values[is_text ? LETTER_TEXT : LETTER_BYTES]);
		format = format_of(replay->letters, format, &options);
		batch_add_record(batch, VARDATA(row), VARSIZE(row) - VARHDRSZ, rows_bigint(replay->letters, LETTER_ID), format)->is_decoded = is_text;
		size += VARSIZE(row);
	}
	return true;
}

/*
 * Delete the dead letters that have loaded, and store the new errors of the others.  An error's
 * detail may quote rows that only the current user can read, so it is not stored in another role's
 * dead letter.
 */
static void
record_replay_results(const PipeBatch *batch)
{
	PipeTableStatement discard = {"DELETE FROM {LETTERS} WHERE id = ANY (ARRAY(SELECT c1 FROM input))",
								  .input = rows_begin((Oid[]){INT8OID, InvalidOid})};
	PipeTableStatement keep = {
		"UPDATE {LETTERS} SET sqlstate = c4, message = c5, detail = CASE WHEN sender = $1 THEN c6 END, "
		"hint = c7, column_name = c8 FROM input "
		"WHERE id = c1 AND ((sqlstate, message) IS DISTINCT FROM (c4, c5) OR sender = $1 AND detail IS DISTINCT FROM c6)",
		{GetUserNameFromId(GetUserId(), false)},
		.input = dead_letters_of(batch)};

	for (int i = 0; i < batch->nrecords; i++)
		if (batch->records[i].rejection == NULL)
			tuplestore_putvalues(discard.input->store, discard.input->layout,
								 (Datum[]){Int64GetDatum(batch->records[i].position)}, (bool[]){false});
	pipe_tables_run(batch->pipe, &discard);
	pipe_tables_run(batch->pipe, &keep);
	rows_end(discard.input);
	rows_end(keep.input);
}

/* Replay one batch.  Returns true if there may be more dead letters. */
static bool
replay_some(LetterReplay *replay)
{
	PipeBatch *batch = batch_create(replay->pipe);
	bool has_more = fill_batch(replay, batch);

	replay->rejected += batch_load(batch);
	replay->inserted += batch->inserted;
	record_replay_results(batch);
	batch_destroy(batch);
	return has_more;
}

Datum
dt_replay_dead_letters(PG_FUNCTION_ARGS)
{
	LetterReplay replay = {pipe_find_to_load(fcinfo, "replay_dead_letters()"),
						   rows_begin((Oid[]){INT8OID, TEXTOID, BYTEAOID, JSONBOID, TEXTOID, InvalidOid})};
	Jsonb *options = PG_ARGISNULL(1) ? NULL : PG_GETARG_JSONB_P(1);
	PipeTableStatement statement = {
		"SELECT id, row_text, row_bytes, coalesce(options || $2::jsonb, options), sender FROM {LETTERS} "
		"WHERE ($1 IS NULL OR sender = $1) AND (id, row_text, options, sender) IS NOT NULL ORDER BY id FOR UPDATE",
		{dead_letters_sender_filter(replay.pipe), options != NULL ? JsonbToCString(NULL, &options->root, 0) : NULL},
		.output = replay.letters};
	TupleDesc layout;

	pipe_tables_run(replay.pipe, &statement);
	while (replay_some(&replay))
		CHECK_FOR_INTERRUPTS();
	rows_end(replay.letters);
	if (replay.left > 0)
		ereport(NOTICE,
				(errmsg("dead letters left for their senders to replay: " INT64_FORMAT, replay.left),
				 errdetail("Those roles, or the pipe's owner, may not insert every row into the target."),
				 may_insert_for(replay.pipe, replay.pipe->owner)
					 ? errhint("Replay them as the sender, or take them over with UPDATE dynamic_tables.dead_letters SET row_text = row_text.")
					 : errhint("Replay them as the pipe's owner, or give the pipe to the target's owner.")));

	(void) get_call_result_type(fcinfo, NULL, &layout);
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(layout),
											 (Datum[]){Int64GetDatum(replay.inserted), Int64GetDatum(replay.rejected)},
											 (bool[]){false, false}));
}
