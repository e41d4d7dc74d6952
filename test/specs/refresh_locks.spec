# Refreshes against each other, and against readers, writers and DDL.

setup
{
	CREATE TABLE source (id int PRIMARY KEY, v int);
	INSERT INTO source VALUES (1, 10);
}
setup
{
	SELECT FROM dynamic_tables.create_dynamic_table('copy', 'TABLE source', 'manual');
}
setup
{
	SELECT FROM dynamic_tables.create_dynamic_table('total', 'SELECT sum(v) FROM copy', 'manual');
	INSERT INTO source VALUES (2, 20);
}

teardown
{
	SET client_min_messages = warning;
	DROP TABLE source CASCADE;
}

session a
step a_begin { BEGIN; }
step a_refresh { SELECT refresh_action FROM dynamic_tables.refresh('total'); }
step a_write { INSERT INTO source VALUES (4, 400); }
step a_truncate { TRUNCATE source; }
step a_drop { DROP MATERIALIZED VIEW total; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_begin_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE total; }
step b_refresh { SELECT refresh_action FROM dynamic_tables.refresh('total'); }
step b_refresh_ancestor { SELECT refresh_action FROM dynamic_tables.refresh('copy'); }
step b_write { INSERT INTO source VALUES (3, 30); }
step b_read { TABLE total; }
step b_vacuum { VACUUM total; }
step b_suspend { SELECT FROM dynamic_tables.suspend('total'); }
step b_rollback { ROLLBACK; }

# No reader, writer or vacuum waits for a refresh.
permutation a_begin a_refresh b_read b_write b_vacuum a_commit b_read b_refresh b_read

# Of two refreshes, the second waits, and applies a change only if the first did not.
permutation a_begin a_refresh b_refresh a_commit b_read
permutation a_begin a_refresh b_refresh a_rollback b_read
permutation a_begin a_refresh b_refresh_ancestor a_commit b_read

# A refresh that had to wait includes what was committed meanwhile.
permutation a_begin a_refresh b_refresh a_write a_commit b_read

# A write that is open across a refresh is left to the next, though later ones are not.
permutation a_begin a_write b_write b_refresh b_read a_commit b_refresh b_read

# The snapshot is taken after a source's lock is had.
permutation a_begin a_truncate a_write b_refresh a_commit b_read

permutation a_begin a_drop b_refresh a_commit
permutation a_begin a_refresh b_suspend a_commit

# A transaction cannot put changes on top of contents that it does not see.
permutation b_begin_snapshot a_refresh a_write b_refresh b_rollback b_refresh b_read
permutation b_begin_snapshot b_refresh b_read b_rollback
