/*
 * calls.h
 *	  Calls of functions that are expensive and do not repeat, whose answers the host
 *	  keeps.
 *
 * The functions of language models are such.  A call of one is a "kept call", and its
 * result an "answer".  Because the host keeps each answer, the engine gets the same value
 * again when it retracts a row.  All these functions are strict.
 *
 * Most kept calls become operators (operators/call.c), which tell the host how many rows
 * use each answer and have it fetch all missing answers at once.  A call that cannot be an
 * operator stays "inline" in an expression, and the statement makes the call itself.
 */
#ifndef DT_DELTA_CALLS_H
#define DT_DELTA_CALLS_H

#include "delta/program.h"

/* The callbacks of whoever keeps the answers. */
typedef struct CallKeeper
{
	/* Are the answers of this function kept? */
	bool (*keeps)(Oid function);

	/* Notes that so many more rows make this call, or fewer if "rows" is negative.  No argument is NULL. */
	void (*count)(Oid function, const Datum *arguments, int64 rows);

	/* Gets the answers that were counted and are not kept yet. */
	void (*fetch)(void);

	/* Returns the answer of one call.  No argument is NULL. */
	Datum (*answer)(Oid function, const Datum *arguments, bool *isnull);

	/*
	 * Runs a statement that has inline calls.  Returns false if answers were missing: the
	 * statement's rows are then void, and it must be run again with "round" one higher.
	 * Unlike the engine's own dry run, this does execute the statement.
	 */
	bool (*dry_run)(void (*statement)(void *arg), void *arg, int round);
} CallKeeper;

/* Set once, when the library is loaded.  While it is NULL, no function's answers are kept. */
extern const CallKeeper *call_keeper;

/* Are this function's answers kept?  Is this very node a kept call?  Is there one anywhere in this tree? */
extern bool is_kept_function(Oid function);
extern bool is_kept_call(const Node *node);
extern bool has_kept_calls(const void *node);

/* Return copies of the plan's kept calls, as FuncExprs whose arguments are as below. */
extern List *kept_calls_of(const DeltaPlan *plan);

/*
 * Return all arguments of a call in the order of the function's parameters.  A stored
 * query leaves out defaults, and has named arguments in any order.
 */
extern List *kept_call_arguments(const FuncExpr *call);

/* Runs "query", or the SQL in "text" if "query" is NULL, and appends the rows to "into". */
typedef void (*StatementRunner)(DeltaRun *run, const char *text, Query *query, RowSet *into);

/*
 * Run a statement.  If it may have inline calls, run it as often as it takes to fetch
 * their answers in batches.  Only the rows of the last round reach "into".
 */
extern void run_with_kept_calls(StatementRunner runner, DeltaRun *run, const char *text, Query *query, RowSet *into);

#endif
