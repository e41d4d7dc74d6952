/*
 * hooks.h
 *	  The server's hooks, through which we see statements and drops.
 */
#ifndef DT_COMMANDS_HOOKS_H
#define DT_COMMANDS_HOOKS_H

extern void hooks_install(void);

#endif
