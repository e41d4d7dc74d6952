/*
 * utility.h
 *	  Our part in PostgreSQL's own statements.
 */
#ifndef DT_COMMANDS_UTILITY_H
#define DT_COMMANDS_UTILITY_H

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
	QueryCompletion *completion;
} UtilityCall;

/* Carry out a statement, with whatever we add to it. */
extern void utility_process(UtilityCall *call);

/* Run a statement that a function has built, as if a user had sent it. */
extern void utility_execute(Node *statement, const char *text);

extern void utility_drop_table(Oid relid, DropBehavior behavior);

/* The relation that a new one of this name would clash with, if any. */
extern Oid utility_find_existing(const RangeVar *name);

#endif
