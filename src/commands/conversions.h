/*
 * conversions.h
 *	  Follow Citus and TimescaleDB as they change how a table's rows are stored.
 */
#ifndef DT_COMMANDS_CONVERSIONS_H
#define DT_COMMANDS_CONVERSIONS_H

extern void conversions_install_hooks(void);

#endif
