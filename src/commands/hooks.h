/*
 * hooks.h
 *	  The only file that installs the server's hooks: one of each kind.
 */
#ifndef DT_COMMANDS_HOOKS_H
#define DT_COMMANDS_HOOKS_H

/* Call once, while shared_preload_libraries is being loaded. */
extern void hooks_install(void);

#endif
