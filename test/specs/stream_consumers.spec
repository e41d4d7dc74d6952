# Consumers of one stream, against each other and against writers.

setup
{
	CREATE TABLE source (id int PRIMARY KEY, v text);
	CREATE TABLE target (id int, v text);
}
setup
{
	SELECT FROM dynamic_tables.create_stream('s', 'source', collapse_updates => true);
	CREATE PROCEDURE merge_changes() LANGUAGE plpgsql AS $$
	BEGIN
		MERGE INTO target USING s ON target.id = s.id
		WHEN MATCHED THEN UPDATE SET v = s.v
		WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.v);
	END $$;
	CREATE PROCEDURE await_trimming() LANGUAGE plpgsql AS $$
	BEGIN
		FOR attempt IN 1 .. 3000 LOOP
			IF (SELECT logged_changes = 0 FROM dynamic_tables.sources WHERE name = 'source') THEN RETURN; END IF;
			COMMIT;
			PERFORM pg_sleep(0.02);
		END LOOP;
		RAISE 'the log was not trimmed';
	END $$;
	INSERT INTO source VALUES (1, 'a');
}

teardown
{
	SET client_min_messages = warning;
	DROP TABLE source, target CASCADE;
	DROP PROCEDURE merge_changes, await_trimming;
}

session a
step a_begin { BEGIN; }
step a_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT; }
step a_read { SELECT id, v, metadata$action FROM s ORDER BY id; }
step a_insert { INSERT INTO target SELECT id, v FROM s; }
step a_merge { CALL merge_changes(); }
step a_savepoint { SAVEPOINT p; }
step a_undo { ROLLBACK TO p; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup { SET plan_cache_mode = force_generic_plan; }
step b_read { SELECT id, v, metadata$action FROM s ORDER BY id; }
step b_insert { INSERT INTO target SELECT id, v FROM s; }
step b_merge { MERGE INTO target USING s ON target.id = s.id WHEN MATCHED THEN UPDATE SET v = s.v WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.v); }
step b_cached { CALL merge_changes(); }
step b_has_data { SELECT dynamic_tables.stream_has_data('s'); }
step b_trimmed { CALL await_trimming(); }
step target { TABLE target ORDER BY id; }

session w
step w_begin { BEGIN; }
step w_insert { INSERT INTO source VALUES (2, 'b'); }
step w_update { UPDATE source SET v = 'changed' WHERE id = 1; }
step w_commit { COMMIT; }
step w_truncate { TRUNCATE source; }

# The second consumer waits, and gets what the first did not see or gave back.  Readers and writers do not wait.
permutation a_begin a_insert w_insert b_read b_has_data b_insert a_commit target b_has_data
permutation a_begin a_insert b_insert a_rollback target
permutation a_begin a_savepoint a_insert b_insert a_undo a_commit target

# A MERGE that waited sees the target as the first left it, with a cached plan too.
permutation a_begin a_merge w_update b_merge a_commit target
permutation b_cached w_insert a_begin a_merge w_update b_cached a_commit target

# A transaction consumes what it first saw, and leaves later commits.
permutation a_begin a_read w_insert a_read a_insert a_commit target b_read

# A writer that began first and commits last is not skipped.
permutation w_begin w_insert b_insert b_has_data w_commit b_has_data b_insert target

# The stream repeats even after another has consumed it and the log was trimmed, but then cannot be consumed.
permutation a_begin a_read b_insert b_trimmed a_read a_insert a_rollback target

# Under REPEATABLE READ, the stream stands at the transaction's snapshot.
permutation a_repeatable w_insert a_insert a_commit target b_read
permutation a_repeatable w_insert b_insert a_read a_insert a_rollback target
permutation a_repeatable w_truncate a_insert a_commit target b_read
