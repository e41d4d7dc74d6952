/*
 * run_utility.c
 *	  Run a utility statement on behalf of an SQL function.
 *
 * The statement goes through ProcessUtility(), so privileges are checked, and hooks and event
 * triggers run, as if the user had sent it.  Unlike SPI, this adds no error context that quotes
 * the statement, whose text may hold a secret.
 */
#include "postgres.h"

#include "access/xact.h"
#include "parser/parser.h"
#include "tcop/utility.h"
#include "utils/snapmgr.h"

#include "util/run_utility.h"

void
run_utility_statement(Node *statement, const char *text)
{
	PlannedStmt *wrapper = makeNode(PlannedStmt);

	Assert(IsTransactionState());

	wrapper->commandType = CMD_UTILITY;
	wrapper->canSetTag = true;
	wrapper->utilityStmt = statement;
	wrapper->stmt_location = -1;

	PushActiveSnapshot(GetTransactionSnapshot());
	ProcessUtility(wrapper, text, false, PROCESS_UTILITY_QUERY, NULL, NULL, None_Receiver, NULL);
	PopActiveSnapshot();
	CommandCounterIncrement();
}

void
run_utility_sql(const char *text)
{
	List *statements = raw_parser(text, RAW_PARSE_DEFAULT);

	Assert(list_length(statements) == 1);

	run_utility_statement(linitial_node(RawStmt, statements)->stmt, text);
}
