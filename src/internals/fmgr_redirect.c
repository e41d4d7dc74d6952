/*
 * fmgr_redirect.c
 *	  Point a call at a wrapper, from within the function manager's hook.
 *
 * fmgr_hook is meant for watching calls.  But the FmgrInfo that it is given is the
 * one through which PostgreSQL is about to make the call, so changing the address in
 * that struct changes what is called.
 *
 * Why it is needed: commands/pglogical.c has to know which table a function of
 * pglogical is called for, and the hook is not given a call's arguments.  Replacing
 * the function in pg_proc would change another extension's objects.
 *
 * What would break it: an fmgr_security_definer() that gives the hook a copy of the
 * FmgrInfo, or that reads the address before it calls the hook.
 *
 * Test: test/t/138_pglogical.pl.
 */
#include "postgres.h"

#include "internals/fmgr_redirect.h"

void
fmgr_redirect_call(FmgrInfo *call, PGFunction wrapper, PGFunction *original)
{
	/* An FmgrInfo lasts for a query, so it may have the wrapper from an earlier row. */
	if (call->fn_addr == wrapper)
		return;
	*original = call->fn_addr;
	call->fn_addr = wrapper;
}
