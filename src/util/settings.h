/*
 * settings.h
 *	  The extension's own settings, and those that it needs of the server.
 */
#ifndef DT_UTIL_SETTINGS_H
#define DT_UTIL_SETTINGS_H

#include "datatype/timestamp.h"

#define EXTENSION_NAME "dynamic_tables"

extern int setting_max_workers;
extern int setting_suspend_after_failures;
extern int setting_history_retention;	/* minutes */
extern int setting_log_retention;		/* seconds */
extern int setting_max_backlog;			/* kilobytes */
extern int setting_restored_task_delay; /* in milliseconds, or -1 */
extern int setting_webhook_timeout;		/* milliseconds */
extern int setting_answer_retention;	/* minutes */
extern char *setting_default_model;

extern void settings_define(void);

extern bool settings_history_has_expired(TimestampTz time);

/* Each raises an error that gives the ALTER SYSTEM lines to run. */
extern void settings_require_preload(void);
extern void settings_require_server(void);

#endif
