/*
 * method.c
 *	  Choose how to refresh one dynamic table, and what to try next after an error.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "expectation/expectation.h"
#include "refresh/method.h"
#include "util/attempt.h"

/* May the last refresh have converted text such as "now" to a time? */
bool
method_suspects_relative_time(const Refresh *refresh)
{
	return refresh->plan->converts_times && refresh->status.polled && !refresh->status.stores_valid;
}

/* Did anything but a refresh make the table's contents? */
bool
method_finds_unknown_rows(const RefreshAttempt *run)
{
	const TableStatus *status = &run->refresh->status;

	return status->epoch == 0 || !RelationIsPopulated(run->table) ||
		   status->filenode != run->table->rd_rel->relfilenode;
}

static const char *
why_reinitialize(const RefreshAttempt *run, const InputsSummary *survey)
{
	const Refresh *refresh = run->refresh;

	if (method_finds_unknown_rows(run))
		return refresh->status.epoch == 0 ? "first load" : "the table was rewritten";
	if (refresh->recompute == RECOMPUTE_ALWAYS)
		return "a recomputation was asked for";
	if (refresh->status.fingerprint == REBUILD_FOR_NEW_DATABASE)
		return "its database was copied or upgraded";
	if (refresh->status.fingerprint == REBUILD_FOR_NEW_ANSWERS)
		return "answers that it rested on were forgotten";
	if (refresh->plan->function_reads_clock)
		return "one of its functions reads the clock, although it is declared immutable";
	if (!delta_plan_admits(refresh->plan, run->status.fingerprint, refresh->status.fingerprint))
		return refresh->plan->function_reads != NIL
				   ? "a table that one of its functions reads has changed, or else the query or something that it uses"
				   : "the query, something that it uses, or the table's owner or mode has changed";
	if (refresh->inputs->regrouped)
		return "a source has gained or lost a partition or child";
	return survey->broken;
}

static bool
is_cheaper_in_full(const Refresh *refresh, const InputsSummary *survey)
{
	return refresh->definition->mode == REFRESH_AUTO && survey->changes >= COST_MIN_CHANGES &&
		   cost_favours_full(&refresh->status.costs, survey->changes, inputs_estimate_rows(refresh->inputs));
}

static bool
may_have_changed(const Refresh *refresh, const DeltaHost *host)
{
	if (refresh->recompute == RECOMPUTE_IF_FULL && !refresh->plan->incremental)
		return true;
	if (method_suspects_relative_time(refresh) || inputs_have_changes(refresh->inputs))
		return true;
	if (!refresh->plan->polled)
		return false;
	return (refresh->plan->incremental && !refresh->status.stores_valid) || delta_poll(refresh->plan, host);
}

static void
choose(RefreshAttempt *run, Method method, RefreshAction action, const char *reason)
{
	if (method != METHOD_NOTHING && !run->refresh->plan->incremental)
	{
		method = METHOD_RECOMPUTE;
		action = ACTION_FULL;
	}
	run->method = method;
	run->refresh->entry.action = action;
	if (reason != NULL)
		history_set_message(&run->refresh->entry, reason);
}

void
method_choose(RefreshAttempt *run, const InputsSummary *survey, const DeltaHost *host)
{
	Refresh *refresh = run->refresh;
	const char *reason = why_reinitialize(run, survey);

	if (reason != NULL)
		choose(run, METHOD_REBUILD, ACTION_REINITIALIZE, reason);
	else if (survey->unlogged != NULL)
		choose(run, METHOD_REBUILD, ACTION_FULL, survey->unlogged);
	else if (!may_have_changed(refresh, host))
		choose(run, METHOD_NOTHING, ACTION_NO_DATA, NULL);
	else if (!refresh->plan->incremental)
		choose(run, METHOD_RECOMPUTE, ACTION_FULL, NULL);
	else if (!refresh->status.stores_valid)
		choose(run, METHOD_REBUILD, ACTION_REINITIALIZE, "the last refresh could not keep its operators' state");
	else if (is_cheaper_in_full(refresh, survey))
		choose(run, METHOD_REBUILD, ACTION_FULL, "a large share of the sources' rows has changed");
	else
		choose(run, METHOD_CHANGES, ACTION_INCREMENTAL, NULL);
}

/* Returns false if there is nothing simpler to try, or no point in trying. */
bool
method_fall_back(RefreshAttempt *run, const ErrorData *error, bool is_first)
{
	bool is_corruption = error->sqlerrcode == ERRCODE_DATA_CORRUPTED;

	if (error->sqlerrcode == ERRCODE_RELATIVE_TIME && !run->met_relative_time)
	{
		run->met_relative_time = true;
		choose(run, METHOD_RECOMPUTE, ACTION_FULL, psprintf("recomputed after an error: %s", error->message));
		return true;
	}
	if (run->method == METHOD_RECOMPUTE || error_is_interruption(error) || error_is_contention(error) ||
		error_is_shortage(error) || expectation_raised(error))
		return false;

	/* Another server failed, and would only be asked and waited for again. */
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_FDW_ERROR)
		return false;
	if (is_corruption)
		ereport(LOG,
				(errmsg("rebuilding dynamic table \"%s\": %s", get_rel_name(run->refresh->entry.relid), error->message)));
	choose(run, run->method == METHOD_REBUILD ? METHOD_RECOMPUTE : METHOD_REBUILD,
		   is_corruption ? ACTION_REINITIALIZE : ACTION_FULL,
		   is_first ? psprintf("recomputed after an error: %s", error->message) : NULL);
	return true;
}
