# Making and reading streams while their sources are written and changed.

setup
{
	CREATE TABLE source (id int) PARTITION BY LIST (id);
	CREATE TABLE part PARTITION OF source FOR VALUES IN (1, 2);
	CREATE TABLE loose AS SELECT 3 AS id;
	CREATE TABLE target (id int);
	CREATE PROCEDURE await_trimming() LANGUAGE plpgsql AS $$
	BEGIN
		FOR attempt IN 1 .. 3000 LOOP
			IF (SELECT logged_changes = 0 FROM dynamic_tables.sources WHERE name = 'target') THEN RETURN; END IF;
			COMMIT;
			PERFORM pg_sleep(0.02);
		END LOOP;
		RAISE 'the log was not trimmed';
	END $$;
}

teardown
{
	SET client_min_messages = warning;
	DROP TABLE IF EXISTS source, target, loose CASCADE;
	DROP PROCEDURE await_trimming;
}

session a
step a_begin { BEGIN; }
step a_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT; }
step a_create { SELECT FROM dynamic_tables.create_stream('s', 'source'); }
step a_create_initial { SELECT FROM dynamic_tables.create_stream('s', 'source', show_initial_rows => true); }
step a_read { SELECT id, metadata$action FROM s ORDER BY id; }
step a_consume { INSERT INTO target SELECT id FROM s RETURNING id; }
step a_commit { COMMIT; }

session b
step b_begin { BEGIN; }
step b_insert { INSERT INTO source VALUES (1); }
step b_commit { COMMIT; }
step b_others { SELECT FROM dynamic_tables.create_stream('other', 'source') AS a, dynamic_tables.create_stream('later', 'target') AS b; }
step b_consume_other { INSERT INTO target SELECT id FROM other; }
step b_consume_later { CREATE TEMPORARY TABLE seen ON COMMIT DROP AS TABLE later; }
step b_trimmed { CALL await_trimming(); }
step b_attach { ALTER TABLE source ATTACH PARTITION loose FOR VALUES IN (3); }
step b_truncate { TRUNCATE source; }
step b_drop_part { DROP TABLE part; }
step b_drop { SELECT FROM dynamic_tables.drop_stream('s'); }

# Creation waits for a writer that began before tracking, whose row is then an initial one.
permutation b_begin b_insert a_create_initial b_commit a_consume a_read

# Trimming does not pass a stream whose creation has not committed.
permutation b_others a_begin a_create b_insert b_consume_other b_consume_later b_trimmed a_commit a_read

# A partition that comes during a consumption is in the next.
permutation a_create b_insert a_begin a_read b_attach a_consume a_commit a_read
permutation a_create a_repeatable b_attach a_consume a_commit a_read

# A snapshot from before a partition was dropped still has its changes.
permutation a_create b_insert a_repeatable b_drop_part a_consume a_commit a_read

# Initial rows come from the table, which an older snapshot cannot read after TRUNCATE.
permutation b_insert a_create_initial a_repeatable b_truncate a_read a_commit a_read

# DDL waits for a consumer.
permutation a_create b_insert a_begin a_consume b_truncate a_commit a_read
permutation a_create b_insert a_begin a_consume b_drop a_commit
