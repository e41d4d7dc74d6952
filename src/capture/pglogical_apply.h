/*
 * pglogical_apply.h
 *	  Let pglogical's apply workers find rows in a tracked table.
 */
#ifndef DT_CAPTURE_PGLOGICAL_APPLY_H
#define DT_CAPTURE_PGLOGICAL_APPLY_H

extern void pglogical_apply_install_hooks(void);

#endif
