/*
 * redact.h
 *	  Keep the statements that carry a model's key out of the log.
 */
#ifndef DT_MODEL_REDACT_H
#define DT_MODEL_REDACT_H

extern void redact_install(void);

/* Withhold those arguments from the current statement as pg_stat_activity shows it. */
extern void redact_activity(void);

#endif
