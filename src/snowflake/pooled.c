/*
 * pooled.c
 *	  Keep a transaction open while dtctl runs a script behind a pooler.
 *
 * A pooler in transaction mode takes the session away as soon as a query ends
 * with no transaction open.  So each query that ends one also begins the next.
 * The script's statements still commit where they would on a direct connection.
 */
#include "postgres.h"

#include "parser/parser.h"

#include "snowflake/pooled.h"

/*
 * If COMMIT failed, the pooler would hand out the session with the script's
 * settings in it.  So deferred constraints are checked first, and any other
 * failure ends the session.
 */
#define BEFORE_COMMIT "SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL exit_on_error = on; "

struct PooledRun
{
	bool in_own_transaction; /* the script itself has begun the open transaction */
	bool must_commit;		 /* the last statement ran outside a transaction of the script's own */
};

PooledRun *
pooled_run_begin(void)
{
	PooledRun *run = palloc0(sizeof(PooledRun));

	run->must_commit = true;
	return run;
}

const char *
pooled_run_commit(PooledRun *run)
{
	if (!run->must_commit)
		return NULL;
	run->must_commit = false;
	return BEFORE_COMMIT "COMMIT; BEGIN";
}

/*
 * The statement if it controls transactions.  NULL for any other, such as a block, which starts
 * with BEGIN too.
 */
static const TransactionStmt *
parse_transaction_control(TokenSpan source, const char *sql)
{
	List *statements = span_at(source, "begin|start|commit|end|rollback|abort|prepare") ? raw_parser(sql, RAW_PARSE_DEFAULT) : NIL;
	const Node *first = statements != NIL ? linitial_node(RawStmt, statements)->stmt : NULL;

	return first != NULL && IsA(first, TransactionStmt) ? (const TransactionStmt *) first : NULL;
}

const char *
pooled_run_statement(PooledRun *run, TokenSpan source, const char *sql)
{
	const TransactionStmt *control = sql != NULL ? parse_transaction_control(source, sql) : NULL;

	Assert(!run->must_commit);
	if (sql == NULL && run->in_own_transaction)
		ereport(WARNING,
				(errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				 errmsg("the script ends inside a transaction, which is rolled back")));
	if (control == NULL)
	{
		run->must_commit = sql != NULL && !run->in_own_transaction;
		return sql;
	}

	/* An isolation level can be set only before the transaction's first query. */
	if ((control->kind == TRANS_STMT_BEGIN || control->kind == TRANS_STMT_START) && !run->in_own_transaction)
	{
		run->in_own_transaction = true;
		return psprintf(BEFORE_COMMIT "COMMIT; %s", sql);
	}
	if (control->kind != TRANS_STMT_COMMIT && control->kind != TRANS_STMT_ROLLBACK && control->kind != TRANS_STMT_PREPARE)
		return sql;
	run->in_own_transaction = run->in_own_transaction && control->chain;
	return psprintf("%s%s\n%s", control->kind == TRANS_STMT_ROLLBACK ? "" : BEFORE_COMMIT, sql, control->chain ? "" : "; BEGIN");
}
