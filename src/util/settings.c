/*
 * settings.c
 *	  The extension's own settings, and those that it needs of the server.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "replication/slot.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "util/session_defaults.h"
#include "util/settings.h"

/* PostgreSQL's replication launcher, ours, a scheduler, capture and a worker. */
#define MIN_WORKER_PROCESSES 5

int setting_max_workers = 3;
int setting_suspend_after_failures = 5;
int setting_history_retention = 7 * 24 * 60;
int setting_log_retention = 14 * SECS_PER_DAY;
int setting_max_backlog = 1024 * 1024;
int setting_restored_task_delay = 5000;
int setting_webhook_timeout = 10000;
int setting_answer_retention = 24 * 60;
char *setting_default_model;

static bool preloaded;

typedef struct Shortfalls
{
	StringInfoData names;
	StringInfoData causes;
	StringInfoData statements;
	bool need_restart;
} Shortfalls;

void
settings_define(void)
{
	defaults_note_command_line();
	DefineCustomIntVariable("dynamic_tables.max_workers",
							"Workers of the default warehouse, in each database.",
							NULL, &setting_max_workers, setting_max_workers, 1, 1024,
							PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("dynamic_tables.suspend_after_failures",
							"Scheduled refreshes that may fail in a row before a table is suspended.",
							"Zero never suspends.",
							&setting_suspend_after_failures, setting_suspend_after_failures, 0, INT_MAX,
							PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("dynamic_tables.history_retention",
							"How long the history of refreshes, missed lags and tasks is kept.",
							NULL, &setting_history_retention, setting_history_retention, 0, INT_MAX,
							PGC_SIGHUP, GUC_UNIT_MIN, NULL, NULL, NULL);
	DefineCustomIntVariable("dynamic_tables.log_retention",
							"How long a change waits for a dynamic table before that gives it up and must rebuild.",
							NULL, &setting_log_retention, setting_log_retention, 1, INT_MAX,
							PGC_SIGHUP, GUC_UNIT_S, NULL, NULL, NULL);
	DefineCustomIntVariable("dynamic_tables.max_backlog",
							"How much of the change log may wait for a dynamic table.",
							"Twice the size of the table's sources may wait in any case.",
							&setting_max_backlog, setting_max_backlog, 0, INT_MAX,
							PGC_SIGHUP, GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable("dynamic_tables.webhook_timeout",
							"How long an attempt to deliver a webhook may take.",
							NULL, &setting_webhook_timeout, setting_webhook_timeout, 1, 600000,
							PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL, NULL);
	DefineCustomIntVariable("dynamic_tables.restored_task_delay",
							"How long after a restore, copy or upgrade its tasks resume.",
							"-1 keeps them suspended.",
							&setting_restored_task_delay, setting_restored_task_delay, -1, INT_MAX,
							PGC_SUSET, GUC_UNIT_MS, NULL, NULL, NULL);
	DefineCustomIntVariable("dynamic_tables.answer_retention",
							"How long a model's answer is kept while no dynamic table uses it.",
							NULL, &setting_answer_retention, setting_answer_retention, 0, 10 * 365 * 24 * 60,
							PGC_SIGHUP, GUC_UNIT_MIN, NULL, NULL, NULL);
	DefineCustomStringVariable("dynamic_tables.default_model",
							   "The model of the Snowflake functions that name none.",
							   NULL, &setting_default_model, "", PGC_USERSET, 0, NULL, NULL, NULL);
	MarkGUCPrefixReserved(EXTENSION_NAME);
	preloaded = true;
}

bool
settings_history_has_expired(TimestampTz time)
{
	return time < GetCurrentTimestamp() - setting_history_retention * USECS_PER_MINUTE;
}

static void
add_shortfall(Shortfalls *found, const char *name, const char *need, const char *value)
{
	if (found->causes.data == NULL)
	{
		initStringInfo(&found->names);
		initStringInfo(&found->causes);
		initStringInfo(&found->statements);
	}
	appendStringInfo(&found->names, "%s%s", found->names.len > 0 ? ", " : "", name);
	appendStringInfo(&found->causes, "%sSetting %s must %s.", found->causes.len > 0 ? " " : "", name, need);
	appendStringInfo(&found->statements, "ALTER SYSTEM SET %s = %s; ", name, value);
	found->need_restart |= strcmp(name, "output_plugin_libraries") != 0;
}

static List *
listed_libraries(const char *setting)
{
	const char *value = GetConfigOption(setting, false, false);
	List *libraries = NIL;

	return SplitDirectoriesString(pstrdup(value), ',', &libraries) ? libraries : NIL;
}

static void
add_missing_library(Shortfalls *found, const char *setting)
{
	StringInfoData value;
	ListCell *cell;

	initStringInfo(&value);
	foreach(cell, listed_libraries(setting))
		if (strcmp(lfirst(cell), EXTENSION_NAME) != 0)
			appendStringInfo(&value, "%s, ", quote_literal_cstr(lfirst(cell)));
	appendStringInfoString(&value, "'" EXTENSION_NAME "'");
	add_shortfall(found, setting, "list " EXTENSION_NAME, value.data);
}

/* Older minor releases have no such list, and allow every plugin. */
static bool
plugin_is_allowed(void)
{
	ListCell *cell;

	if (GetConfigOption("output_plugin_libraries", true, false) == NULL)
		return true;
	foreach(cell, listed_libraries("output_plugin_libraries"))
		if (strcmp(lfirst(cell), EXTENSION_NAME) == 0)
			return true;
	return false;
}

void
settings_require_server(void)
{
	Shortfalls found = {0};

	if (!preloaded)
		add_missing_library(&found, "shared_preload_libraries");
	if (wal_level < WAL_LEVEL_LOGICAL)
		add_shortfall(&found, "wal_level", "be logical", "'logical'");
	if (!plugin_is_allowed())
		add_missing_library(&found, "output_plugin_libraries");
	if (max_replication_slots < 1)
		add_shortfall(&found, "max_replication_slots", "be at least 1", "10");
	if (max_worker_processes < MIN_WORKER_PROCESSES)
		add_shortfall(&found, "max_worker_processes", "be at least " CppAsString2(MIN_WORKER_PROCESSES), "8");

	if (found.causes.data != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("dynamic_tables needs a change to %s", found.names.data),
				 errdetail_internal("%s", found.causes.data),
				 errhint("Run %sand then %s.", found.statements.data,
						 found.need_restart ? "restart the server" : "SELECT pg_reload_conf()")));
}

void
settings_require_preload(void)
{
	if (!preloaded)
		settings_require_server();
}
