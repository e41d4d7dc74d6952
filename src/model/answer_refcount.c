/*
 * answer_refcount.c
 *	  The calls of one refresh: which answers it uses, and which it must fetch.
 *
 * An operator reports each row that comes or goes, so an answer's uses are the
 * rows that rest on it.  An inline call only ever adds uses, so its answer stays
 * until a refresh that evaluates the whole query counts them all anew.
 *
 * Missing answers are set aside and fetched together.  For inline calls that
 * takes a rehearsal, in which a call with no answer gives NULL.  Whatever is
 * evaluated after such a NULL may be make-believe, so a rehearsal fetches for
 * one place in the plan only: of those that lack answers, the first reached.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "model/answers.h"
#include "model/client.h"
#include "model/prompt.h"
#include "model/answer_refcount.h"
#include "delta/calls.h"
#include "refresh/observer.h"
#include "util/attempt.h"

/* Past these, a statement fetches its answers one at a time, as it needs them. */
#define MAX_REHEARSALS 100
#define MAX_SITES 1000

enum
{
	WANTED_MODEL,
	WANTED_FUNCTION,
	WANTED_ARGUMENTS,
	WANTED_INPUT,
	WANTED_COLUMNS
};

typedef struct Account
{
	Oid user; /* who was found to have USAGE */
	Model *model;
	int64 calls;  /* made by this refresh */
	int64 wanted; /* about to be */
} Account;

typedef struct Rehearsal
{
	void (*statement)(void *arg);
	void *arg;
	List *sites;   /* in the order in which they were first reached */
	int fetch_for; /* the position of one; or -1 while no answer was missing */
	bool has_ended;
} Rehearsal;

typedef struct Tally
{
	MemoryContext context;
	MemoryContextCallback closing;
	ResourceOwner resources;
	int nest_level;
	Asker asker;
	Evaluation evaluation;
	bool is_polled;

	List *accounts;
	RowSet *uses;	/* digests */
	RowSet *wanted; /* calls */
	RowSet *unsure; /* calls whose answers a function's EXCEPTION block may have rolled back */
	Rehearsal *rehearsal;
	bool null_is_fatal; /* the last rehearsal broke off, so another would gain little */
} Tally;

/* One model's share of the wanted calls. */
typedef struct Fetch
{
	RowSet *calls;
	const Model *model;
} Fetch;

static Tally *tally;

bool
answer_refcount_is_open(void)
{
	return tally != NULL;
}

/* It is made on first use, which may be in a subtransaction that it must outlast. */
static RowSet *
lasting_set(int ncolumns, Oid type)
{
	MemoryContext caller = MemoryContextSwitchTo(tally->context);
	ResourceOwner resources = CurrentResourceOwner;
	TupleDesc desc = CreateTemplateTupleDesc(ncolumns);
	RowSet *set;

	for (int i = 1; i <= ncolumns; i++)
		TupleDescInitEntry(desc, i, "value", type, -1, 0);
	CurrentResourceOwner = tally->resources;
	set = rowset_create(desc);
	CurrentResourceOwner = resources;
	FreeTupleDesc(desc);
	MemoryContextSwitchTo(caller);
	return set;
}

static RowSet *
uses(void)
{
	if (tally->uses == NULL)
		tally->uses = lasting_set(1, BYTEAOID);
	return tally->uses;
}

static void
add_uses(const bytea *digest, int64 count)
{
	Datum value = PointerGetDatum(digest);
	bool isnull = false;

	rowset_add(uses(), &value, &isnull, count);
}

/* A new answer is stored with the one use that most have.  A recount starts from what is stored. */
static void
note_added(const Call *call)
{
	if (tally->evaluation == EVALUATE_CHANGES)
		add_uses(call_digest(call), -1);
}

static Account *
find_account(const char *model)
{
	ListCell *cell;

	foreach(cell, tally->accounts)
		if (strcmp(((Account *) lfirst(cell))->model->name, model) == 0)
			return lfirst(cell);
	return NULL;
}

/* Checks that the current user, whom a function may have changed, can use the model. */
static Account *
open_account(const char *model)
{
	Account *account = find_account(model);
	MemoryContext caller;

	if (account != NULL)
	{
		if (account->user != GetUserId())
			(void) model_open(model);
		return account;
	}
	caller = MemoryContextSwitchTo(tally->context);
	account = palloc0(sizeof(Account));
	account->user = GetUserId();
	account->model = model_open(model);
	tally->accounts = lappend(tally->accounts, account);
	MemoryContextSwitchTo(caller);
	return account;
}

static void
add_call(RowSet **calls, const Call *call)
{
	Datum values[] = {CStringGetTextDatum(call->model), CStringGetTextDatum(call->function),
					  CStringGetTextDatum(call->arguments), CStringGetTextDatum(call->input)};
	bool nulls[WANTED_COLUMNS] = {0};

	if (*calls == NULL)
		*calls = lasting_set(WANTED_COLUMNS, TEXTOID);
	rowset_add(*calls, values, nulls, 1);
}

static void
want(const Call *call)
{
	add_call(&tally->wanted, call);
}

static void
forget_wanted(void)
{
	if (tally->wanted != NULL)
		rowset_free(tally->wanted);
	tally->wanted = NULL;
}

static Call
wanted_call(const RowSet *calls)
{
	return (Call){.function = TextDatumGetCString(calls->values[WANTED_FUNCTION]),
				  .model = TextDatumGetCString(calls->values[WANTED_MODEL]),
				  .input = TextDatumGetCString(calls->values[WANTED_INPUT]),
				  .arguments = TextDatumGetCString(calls->values[WANTED_ARGUMENTS])};
}

/* Take what spares there are, and return the calls that must be paid for. */
static RowSet *
take_spares(RowSet *wanted)
{
	RowSet *rest = lasting_set(WANTED_COLUMNS, TEXTOID);
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "wanted call", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (rowset_rewind(wanted); rowset_next(wanted); MemoryContextReset(scratch))
	{
		Call call = wanted_call(wanted);
		Account *account = find_account(call.model);

		if (answers_add_spare(&tally->asker, account->model, &call))
		{
			note_added(&call);
			continue;
		}

		/* Invalid arguments raise their error now, while no call is under way. */
		(void) prompt_for(&call);
		account->wanted++;
		rowset_add(rest, wanted->values, wanted->nulls, 1);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return rest;
}

/* Before the first call, or each retry of the refresh would spend the limit again. */
static void
enforce_limit(const Account *account)
{
	const Model *model = account->model;

	if (account->calls + account->wanted > model->max_calls)
		ereport(ERROR,
				(errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				 errmsg("the refresh needs at least " INT64_FORMAT " calls of model \"%s\", which allows %d",
						account->calls + account->wanted, model->name, model->max_calls),
				 errhint("Raise max_calls_per_refresh with dynamic_tables.alter_model.")));
}

static bool
next_call(void *arg, Call *call)
{
	const Fetch *fetch = arg;

	while (rowset_next(fetch->calls))
	{
		char *model = TextDatumGetCString(fetch->calls->values[WANTED_MODEL]);

		if (strcmp(model, fetch->model->name) == 0)
		{
			*call = wanted_call(fetch->calls);
			return true;
		}
		pfree(model);
	}
	return false;
}

static void
keep_answer(void *fetch, const Call *call, const Answer *answer)
{
	answers_add_new(&tally->asker, ((Fetch *) fetch)->model, call, answer);
	note_added(call);
}

static void
fetch_wanted(void)
{
	Fetch fetch = {0};
	Batch batch = {&fetch, next_call, keep_answer};
	RowSet *wanted = tally->wanted;
	ListCell *cell;

	if (wanted == NULL)
		return;

	/* A user's function may catch an error from here, and call again. */
	tally->wanted = NULL;
	foreach(cell, tally->accounts)
		((Account *) lfirst(cell))->wanted = 0;

	wanted = rowset_consolidate(wanted);
	fetch.calls = take_spares(wanted);
	rowset_free(wanted);

	foreach(cell, tally->accounts)
		enforce_limit(lfirst(cell));
	foreach(cell, tally->accounts)
	{
		Account *account = lfirst(cell);

		if (account->wanted == 0)
			continue;
		account->calls += account->wanted;
		account->wanted = 0;
		fetch.model = account->model;
		rowset_rewind(fetch.calls);
		client_run(fetch.model, &batch);
	}
	rowset_free(fetch.calls);
}

static void report_missing_answer(void) __attribute__((noreturn));

static void
report_missing_answer(void)
{
	ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED), errmsg("a row rests on a model's answer that is not stored")));
}

static void
count_call(Oid function, const Datum *arguments, int64 rows)
{
	Call call = call_from_arguments(function, arguments);
	bytea *digest = call_digest(&call);

	if (tally == NULL)
		elog(ERROR, "only a dynamic table can keep a model's answers");
	(void) open_account(call.model);
	add_uses(digest, rows);
	if (answers_find(tally->asker.relid, digest, NULL))
		return;
	if (rows < 0)
		report_missing_answer();
	want(&call);
}

static Datum
counted_answer(Oid function, const Datum *arguments, bool *isnull)
{
	Call call = call_from_arguments(function, arguments);
	Answer answer;

	if (tally == NULL || !answers_find(tally->asker.relid, call_digest(&call), &answer))
		report_missing_answer();
	return call_result(function, &answer, isnull);
}

static int
site_position(Rehearsal *rehearsal, const void *site)
{
	MemoryContext caller;
	ListCell *cell;

	foreach(cell, rehearsal->sites)
		if (lfirst(cell) == site)
			return foreach_current_index(cell);
	if (list_length(rehearsal->sites) == MAX_SITES)
		return MAX_SITES;
	caller = MemoryContextSwitchTo(tally->context);
	rehearsal->sites = lappend(rehearsal->sites, (void *) site);
	MemoryContextSwitchTo(caller);
	return list_length(rehearsal->sites) - 1;
}

static void
want_in_rehearsal(Rehearsal *rehearsal, const Call *call, int position)
{
	if (rehearsal->fetch_for < 0 || position < rehearsal->fetch_for)
	{
		forget_wanted();
		rehearsal->fetch_for = position;
	}
	if (position == rehearsal->fetch_for)
		want(call);
}

Answer
answer_refcount_answer_inline(const Call *call, const void *site)
{
	int position = tally->rehearsal != NULL ? site_position(tally->rehearsal, site) : 0;
	bytea *digest = call_digest(call);
	Answer answer = {0};
	bool found;

	(void) open_account(call->model);
	found = answers_find(tally->asker.relid, digest, &answer);

	/* The planner may call it for a row that a later join drops, whatever the answer. */
	if (tally->evaluation == EVALUATE_TO_COMPARE)
	{
		if (!found)
			(void) prompt_for(call); /* invalid arguments raise their error all the same */
		return answer;
	}

	/* A view or a function may hand it what the owner cannot read.  Either makes a plan polled. */
	tally->asker.hides_inputs |= tally->is_polled || GetUserId() != tally->asker.role;
	if (!found && tally->rehearsal != NULL)
	{
		want_in_rehearsal(tally->rehearsal, call, position);
		return answer;
	}
	if (!found)
	{
		want(call);
		fetch_wanted();
		if (!answers_find(tally->asker.relid, digest, &answer))
			report_missing_answer();
		if (GetCurrentTransactionNestLevel() > tally->nest_level)
			add_call(&tally->unsure, call);
	}
	add_uses(digest, 1);
	return answer;
}

/* The error undoes whatever other functions did with a NULL that stood in. */
static void
run_dry(void *arg)
{
	Rehearsal *rehearsal = arg;

	rehearsal->statement(rehearsal->arg);
	rehearsal->has_ended = true;
	if (rehearsal->fetch_for >= 0)
		elog(ERROR, "the rehearsal lacked answers");
}

static bool
rehearse(void (*statement)(void *arg), void *arg, int round)
{
	Rehearsal rehearsal = {statement, arg, NIL, -1};
	ErrorData *error;

	if (tally == NULL || tally->evaluation == EVALUATE_TO_COMPARE || round >= MAX_REHEARSALS ||
		(round > 0 && tally->null_is_fatal))
	{
		statement(arg);
		return true;
	}
	tally->rehearsal = &rehearsal;
	error = attempt_subtransaction(run_dry, &rehearsal);
	tally->rehearsal = NULL;
	list_free(rehearsal.sites);
	if (error == NULL)
		return true;
	if (rehearsal.fetch_for < 0 || error_is_interruption(error) || error_is_contention(error) || error_is_shortage(error))
		ReThrowError(error);
	tally->null_is_fatal = !rehearsal.has_ended;
	fetch_wanted();
	return false;
}

static void
mark_closed(void *closed)
{
	if (tally == closed)
		tally = NULL;
}

/* A model that is missing or forbidden, or a bad constant, fails the refresh even if no row calls. */
static void
vet_constants(const FuncExpr *call)
{
	Datum arguments[FUNC_MAX_ARGS];
	bool are_known = true;
	ListCell *cell;

	foreach(cell, call->args)
	{
		const Const *constant = lfirst(cell);
		bool is_known = IsA(constant, Const) && !constant->constisnull;
		int position = foreach_current_index(cell);

		if (position == 0 && is_known)
			(void) open_account(model_parse_name(TextDatumGetCString(constant->constvalue)));
		arguments[position] = is_known ? constant->constvalue : CStringGetTextDatum("any");
		are_known &= is_known || position == 1;
	}
	if (are_known)
	{
		Call example = call_from_arguments(call->funcid, arguments);

		(void) prompt_for(&example);
	}
}

/* After an error, the rollback frees the tally's memory, and that closes it. */
static void
open_tally(Oid relid, const DeltaPlan *plan, Evaluation evaluation)
{
	MemoryContext context = AllocSetContextCreate(CurTransactionContext, "model tally", ALLOCSET_SMALL_SIZES);
	ListCell *cell;

	tally = MemoryContextAlloc(context, sizeof(Tally));
	*tally = (Tally){context, {mark_closed, tally}, CurrentResourceOwner, GetCurrentTransactionNestLevel(), {relid, GetUserId()}, evaluation, plan->polled};
	MemoryContextRegisterResetCallback(context, &tally->closing);
	foreach(cell, kept_calls_of(plan))
		vet_constants(lfirst(cell));
}

/* Rows rest on them all the same, and they are among the spares. */
static void
regain_rolled_back(RowSet *calls)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "unsure call", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (rowset_rewind(calls); rowset_next(calls); MemoryContextReset(scratch))
	{
		Call call = wanted_call(calls);

		if (!answers_find(tally->asker.relid, call_digest(&call), NULL))
			want(&call);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	rowset_free(calls);
	fetch_wanted();
}

static void
close_tally(void)
{
	if (tally->unsure != NULL)
		regain_rolled_back(tally->unsure);
	if (tally->evaluation == EVALUATE_ALL)
		answers_cancel_uses(tally->asker.relid, uses());
	if (tally->uses != NULL)
	{
		tally->uses = rowset_consolidate(tally->uses);
		answers_apply_uses(tally->asker.relid, tally->uses);
		rowset_free(tally->uses);
	}
	MemoryContextDelete(tally->context);
}

void
answer_refcount_install(void)
{
	static const CallKeeper keeper = {call_is_model_function, count_call, fetch_wanted, counted_answer, rehearse};
	static const RefreshObserver observer = {open_tally, close_tally, answers_release_all};

	call_keeper = &keeper;
	refresh_observer = &observer;
}
