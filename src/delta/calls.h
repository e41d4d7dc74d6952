/*
 * calls.h
 *	  Functions that are dear and do not repeat, whose answers the host keeps.
 *
 * A model's functions are such.  The engine tells the host how many rows rest
 * on each answer, and has it fetch those that it lacks all at once.  All are
 * strict.
 */
#ifndef DT_DELTA_CALLS_H
#define DT_DELTA_CALLS_H

#include "delta/program.h"

typedef struct CallKeeper
{
	bool (*keeps)(Oid function);

	/* So many more rows, or fewer, make this call.  No argument is NULL. */
	void (*count)(Oid function, const Datum *arguments, int64 rows);

	/* Get the answers that were counted on and are missing. */
	void (*fetch)(void);
	Datum (*answer)(Oid function, const Datum *arguments, bool *isnull);

	/*
	 * Run a statement that makes calls itself.  Returns false if it lacked
	 * answers: then its rows are void, and it must be run again.
	 */
	bool (*dry_run)(void (*statement)(void *arg), void *arg, int round);
} CallKeeper;

/* Set once, when the library is loaded. */
extern const CallKeeper *call_keeper;

extern bool is_kept_function(Oid function);
extern bool is_kept_call(const Node *node);
extern bool has_kept_calls(const void *node);

/* The plan's calls, as FuncExprs with every argument in its place. */
extern List *kept_calls_of(const DeltaPlan *plan);
extern List *kept_call_arguments(const FuncExpr *call);

typedef void (*StatementRunner)(DeltaRun *run, const char *text, Query *query, RowSet *into);

/* Run a statement, as often as it takes to fetch its calls' answers in batches. */
extern void run_with_kept_calls(StatementRunner runner, DeltaRun *run, const char *text, Query *query, RowSet *into);

#endif
