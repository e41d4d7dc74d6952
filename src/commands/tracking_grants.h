/*
 * tracking_grants.h
 *	  Keep the roles that allow_tracking() named in step with DDL.
 */
#ifndef DT_COMMANDS_TRACKING_GRANTS_H
#define DT_COMMANDS_TRACKING_GRANTS_H

#include "nodes/parsenodes.h"

/* After SECURITY LABEL, by which a dump is restored. */
extern void tracking_grants_follow_label(const SecLabelStmt *statement);

/* Of RoleSpecs, after DROP OWNED or DROP ROLE. */
extern void tracking_grants_forget(List *roles);

#endif
