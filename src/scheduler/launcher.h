/*
 * launcher.h
 *	  The one process of the server that starts the databases' schedulers.
 */
#ifndef DT_SCHEDULER_LAUNCHER_H
#define DT_SCHEDULER_LAUNCHER_H

/* Register the launcher with the postmaster, while shared_preload_libraries is being loaded. */
extern void launcher_register(void);

#endif
