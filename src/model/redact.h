/*
 * redact.h
 *	  Keep the statements that carry a model's key out of the server's log and pg_stat_activity.
 */
#ifndef DT_MODEL_REDACT_H
#define DT_MODEL_REDACT_H

/* If a report for the server's log may hold a model's key, withhold the parts that could. */
extern void redact_report(ErrorData *report);

/* Withhold those arguments from the current statement as pg_stat_activity shows it. */
extern void redact_activity(void);

#endif
