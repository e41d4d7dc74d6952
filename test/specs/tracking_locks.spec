# Starting and stopping to track a table, against its writers and other consumers.

setup
{
	CREATE TABLE source (id int PRIMARY KEY, v int);
	INSERT INTO source VALUES (1, 10);
}

teardown
{
	SET client_min_messages = warning;
	DROP TABLE source CASCADE;
}

session a
step a_begin { BEGIN; }
step a_create { SELECT FROM dynamic_tables.create_dynamic_table('first', 'SELECT sum(v) FROM source', 'manual'); }
step a_grant { GRANT SELECT ON source TO PUBLIC; }
step a_drop { DROP MATERIALIZED VIEW first; }
step a_refresh { SELECT refresh_action FROM dynamic_tables.refresh('first'); }
step a_read { TABLE first; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_begin { BEGIN; }
step b_create { SELECT FROM dynamic_tables.create_dynamic_table('second', 'SELECT sum(v) FROM source', 'manual'); }
step b_refresh { SELECT refresh_action FROM dynamic_tables.refresh('second'); }
step b_read { TABLE second; }
step b_commit { COMMIT; }

session w
step w_begin { BEGIN; }
step w_update { UPDATE source SET v = v + 1; }
step w_read { SELECT v, relreplident FROM source, pg_class WHERE pg_class.oid = 'source'::regclass; }
step w_commit { COMMIT; }

session x
step x_insert { INSERT INTO source VALUES (2, 100); }

# Tracking waits for a writer that began without it, and no writer queues behind that wait.
permutation w_begin w_update a_create x_insert w_commit a_read w_update a_refresh a_read

# It waits for no reader, nor does a reader or a writer wait for it.
permutation w_begin w_read a_create w_update w_commit a_refresh a_read
permutation a_begin a_create w_read w_update a_commit a_refresh a_read

# Once a table is tracked, a further consumer neither waits for writers nor holds them up.
permutation a_create w_begin w_update b_begin b_create w_commit x_insert b_commit b_refresh b_read

# A consumer outlasts the rollback of the one that started the tracking, also where that was uncommitted.
permutation a_begin a_create b_create a_rollback w_update b_refresh b_read
permutation a_begin a_grant a_create b_create a_rollback w_update b_refresh b_read

# The last consumer's drop leaves the tracking and the log to one that is on its way in.
permutation a_create b_begin b_create w_update a_refresh a_drop w_update b_commit b_refresh b_read

# One that comes while the last is going starts afresh.
permutation a_create a_begin a_drop b_create a_commit w_update b_refresh b_read
