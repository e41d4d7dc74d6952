/*
 * functions.c
 *	  The functions that tell how streams fare.
 */
#include "postgres.h"

#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "catalog/access.h"
#include "runtime/settings.h"
#include "stream/stream.h"

PG_FUNCTION_INFO_V1(dt_stream_has_data);

Datum
dt_stream_has_data(PG_FUNCTION_ARGS)
{
	Oid relid;

	settings_require_preload();
	access_require_argument(fcinfo, 0, "name");
	relid = stream_lookup(access_optional_text(fcinfo, 0), false);
	if (!access_may_monitor(relid))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_VIEW, get_rel_name(relid));
	PG_RETURN_BOOL(stream_has_data(relid));
}
