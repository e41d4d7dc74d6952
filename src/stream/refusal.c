/*
 * refusal.c
 *	  Refuse a statement that would cost a stream its changes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "catalog/access.h"
#include "stream/refusal.h"

#define REFUSAL_MESSAGE "stream \"%s\" cannot keep its changes through this statement"

void
refusal_report(Oid stream, const char *detail, const char *hint)
{
	ereport(ERROR,
			(errcode(ERRCODE_OBJECT_IN_USE),
			 errmsg(REFUSAL_MESSAGE, get_rel_name(stream)),
			 errdetail_internal("%s", detail),
			 errhint("%s", hint)));
}

void
refusal_guard(Oid stream, AttemptBody step, void *arg, const char *hint)
{
	MemoryContext caller = CurrentMemoryContext;
	const char *name = get_rel_name(stream);
	bool may_see = access_is_owner(stream, GetUserId());

	PG_TRY();
	{
		step(arg);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		if (error_is_interruption(error) || error_is_contention(error) || error_is_shortage(error) ||
			error->message_id == NULL || strcmp(error->message_id, REFUSAL_MESSAGE) == 0)
			PG_RE_THROW();
		FlushErrorState();

		/* The message may quote a row, which the statement's role need not be allowed to read. */
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_IN_USE),
				 errmsg(REFUSAL_MESSAGE, name),
				 may_see ? errdetail("It meets this error: %s.", error->message)
						 : errdetail("It meets an error with SQLSTATE %s, whose text is in the server's log.",
									 unpack_sql_state(error->sqlerrcode)),
				 errdetail_log("It meets this error: %s.", error->message),
				 errhint("%s", hint)));
	}
	PG_END_TRY();
}
