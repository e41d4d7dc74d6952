# Starting to track two tables in one transaction, against a writer of both.

setup
{
	CREATE TABLE one (id int);
	CREATE TABLE two (id int);
}

teardown
{
	SET client_min_messages = warning;
	DROP TABLE one, two CASCADE;
}

# Left to PostgreSQL, the writer would be the first to look for a deadlock.
session a
setup { BEGIN; SET LOCAL deadlock_timeout = '1h'; }
step a_grant { GRANT SELECT ON one TO PUBLIC; }
step a_one { SELECT FROM dynamic_tables.create_stream('of_one', 'one'); }
step a_stream { SELECT FROM dynamic_tables.create_stream('of_two', 'two'); }
step a_table { SELECT FROM dynamic_tables.create_dynamic_table('copy', 'TABLE two', 'manual'); }
step a_end { COMMIT; }

session w
setup { BEGIN; SET LOCAL deadlock_timeout = '20s'; }
step w_two { INSERT INTO two VALUES (2); }
step w_one { INSERT INTO one VALUES (1); }
step w_commit { COMMIT; }

# The first table's writers are not kept out while the creator waits for those of the second.
permutation w_two a_one a_stream w_one w_commit a_end
permutation a_one w_two a_stream w_one w_commit a_end
permutation a_one w_two a_table w_one w_commit a_end

# They are if the transaction has changed that table's catalog row.  Then the creator is the victim.
permutation a_grant a_one w_two a_stream w_one(*, a_stream) w_commit a_end
