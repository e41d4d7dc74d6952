/*
 * hooks.h
 *	  The server's hooks, through which streams see statements.
 */
#ifndef DT_STREAM_HOOKS_H
#define DT_STREAM_HOOKS_H

extern void stream_hooks_install(void);

#endif
