# Writers do not wait for a first load, which a gate holds up here.

setup
{
	CREATE TABLE source (id int PRIMARY KEY, v int);
	INSERT INTO source VALUES (1, 10);
	CREATE FUNCTION gate(v int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
		BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN v; END $$;
}

teardown
{
	SET client_min_messages = warning;
	DROP TABLE source CASCADE;
	DROP FUNCTION gate;
}

session a
step a_begin { BEGIN; }
step a_create_other { SELECT FROM dynamic_tables.create_dynamic_table('gated', 'SELECT id FROM source', 'manual'); }
step a_drop { DROP MATERIALIZED VIEW gated; }
step a_create { CREATE MATERIALIZED VIEW gated WITH (dynamic_tables.target_lag = 'manual') AS SELECT gate(v) FROM source; }
step a_replace { SELECT FROM dynamic_tables.create_dynamic_table('gated', 'SELECT gate(v) FROM source', 'manual', or_replace => true); }
step a_commit { COMMIT; }
step a_refresh { SELECT refresh_action FROM dynamic_tables.refresh('gated'); }
step a_read { TABLE gated; }

session w
setup { SET lock_timeout = '2 s'; }
step close_gate { SELECT FROM pg_advisory_lock(1); }
step w_update { UPDATE source SET v = v + 1; }
step open_gate { SELECT FROM pg_advisory_unlock(1); }

# Outside a transaction block, however small the source.  The writer has its descriptor cached.
permutation w_update close_gate a_create w_update open_gate a_read a_refresh a_read
permutation w_update close_gate a_replace w_update open_gate a_read a_refresh a_read

# Where the transaction has itself dropped the source's last consumer.
permutation a_create_other close_gate a_replace w_update open_gate a_read a_refresh a_read
permutation a_create_other close_gate a_begin a_drop a_create w_update open_gate a_commit a_read a_refresh a_read
