/*
 * stream_hint.c
 *	  The call that creates a stale stream anew, for health() to suggest.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/builtins.h"

#include "catalog/access.h"
#include "util/settings.h"
#include "stream/declaration.h"

PG_FUNCTION_INFO_V1(dt_stream_recreating_call);

/* NULL if the relation is not a stream, is locked exclusively, or may not be monitored by this user. */
Datum
dt_stream_recreating_call(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	const Stream *stream;

	settings_require_preload();
	if (!access_may_monitor(relid) || !ConditionalLockRelationOid(relid, AccessShareLock))
		PG_RETURN_NULL();
	stream = declaration_read(relid);
	if (stream == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(declaration_recreating_call(stream)));
}
