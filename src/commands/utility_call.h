/*
 * utility_call.h
 *	  A utility statement on its way to PostgreSQL.
 */
#ifndef DT_COMMANDS_UTILITY_CALL_H
#define DT_COMMANDS_UTILITY_CALL_H

#include "tcop/utility.h"

/* The arguments of ProcessUtility(), and the function that has PostgreSQL run the statement. */
typedef struct UtilityCall
{
	void (*run)(const struct UtilityCall *call);
	PlannedStmt *statement;
	const char *text;
	bool read_only_tree;
	ProcessUtilityContext context;
	ParamListInfo parameters;
	QueryEnvironment *environment;
	DestReceiver *destination;
	QueryCompletion *completion; /* may be NULL */
} UtilityCall;

/* Have PostgreSQL run the statement.  Unless the tree is read-only, that may change the tree. */
static inline void
utility_call_run(const UtilityCall *call)
{
	call->run(call);
}

/* Put a copy in place of the call's statement, and return the copy's tree for the caller to edit. */
static inline Node *
utility_call_edit(UtilityCall *call)
{
	call->statement = copyObject(call->statement);
	call->read_only_tree = false;
	return call->statement->utilityStmt;
}

#endif
