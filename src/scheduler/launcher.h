/*
 * launcher.h
 *	  The one process that keeps a scheduler running for each database.
 */
#ifndef DT_SCHEDULER_LAUNCHER_H
#define DT_SCHEDULER_LAUNCHER_H

extern void launcher_register(void);

#endif
