/*
 * update.c
 *	  Take up work again after ALTER EXTENSION UPDATE.
 */
#include "postgres.h"

#include "access/xact.h"

#include "catalog/version.h"
#include "ddl/update.h"
#include "runtime/settings.h"
#include "runtime/shared.h"
#include "stream/retention.h"

bool
update_is_pending(const AlterExtensionStmt *statement)
{
	return strcmp(statement->extname, EXTENSION_NAME) == 0 && !version_is_current();
}

/* No stream could be consumed while the versions differed, so that time must not make one stale. */
void
update_finish(void)
{
	CommandCounterIncrement();
	if (!version_is_current())
		return;
	retention_renew_all();
	shared_wake_after_transaction(ROLE_SCHEDULER);
}
