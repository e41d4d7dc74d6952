/*
 * pglogical.h
 *	  Our part in the functions by which pglogical is set up.
 */
#ifndef DT_COMMANDS_PGLOGICAL_H
#define DT_COMMANDS_PGLOGICAL_H

extern void pglogical_functions_install_hooks(void);

#endif
