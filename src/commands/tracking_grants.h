/*
 * tracking_grants.h
 *	  Grant and revoke the privilege to track a table, and keep it in step with DDL.
 */
#ifndef DT_COMMANDS_TRACKING_GRANTS_H
#define DT_COMMANDS_TRACKING_GRANTS_H

#include "nodes/parsenodes.h"

/* Call after SECURITY LABEL.  A restored label has the role OIDs of another cluster, which this corrects. */
extern void tracking_grants_follow_label(const SecLabelStmt *statement);

/* Call after DROP OWNED or DROP ROLE, with its RoleSpecs.  Revokes the privilege from those roles. */
extern void tracking_grants_forget(List *roles);

#endif
