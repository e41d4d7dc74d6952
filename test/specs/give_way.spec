# A scheduled refresh gives way to DDL that waits for it, or in a deadlock, and runs again later.

setup
{
	CREATE TABLE source (v int);
	CREATE FUNCTION gate(v int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
		BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN v; END $$;
	CREATE PROCEDURE wait_until(condition text) LANGUAGE plpgsql AS $$
	DECLARE
		holds boolean;
	BEGIN
		FOR attempt IN 1 .. 3000 LOOP
			EXECUTE 'SELECT ' || condition INTO holds;
			IF holds THEN RETURN; END IF;
			COMMIT;
			PERFORM pg_sleep(0.02);
		END LOOP;
		RAISE 'timed out waiting for %', condition;
	END $$;
}
setup
{
	SELECT FROM dynamic_tables.create_dynamic_table('gated', 'SELECT gate(v) FROM source', '50 ms');
}

teardown
{
	SET client_min_messages = warning;
	DROP TABLE source CASCADE;
	DROP ROUTINE gate, wait_until;
}

session keeper
step close_gate { SELECT FROM pg_advisory_lock(1); INSERT INTO source VALUES (1); }
step refresh_is_stuck { CALL wait_until($$EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted)$$); }
step kill_worker { SELECT count(pg_terminate_backend(pid)) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted; }
step open_gate { SELECT FROM pg_advisory_unlock(1); }
step catches_up { CALL wait_until('EXISTS (TABLE gated)'); }
step errors { SELECT DISTINCT state, state_message FROM dynamic_tables.refresh_history('gated', error_only => true); }

session ddl
step alter_source { ALTER TABLE source ADD COLUMN w int; }
step alter_lag { ALTER MATERIALIZED VIEW gated SET (dynamic_tables.target_lag = '60 ms'); }
step drop_table { DROP MATERIALIZED VIEW gated; }
step done { }

session holder
step hold_gate { BEGIN; SELECT FROM pg_advisory_xact_lock(1); }
step refresh { SELECT FROM dynamic_tables.refresh('gated'); }
step commit { COMMIT; }

session writer
step write { INSERT INTO source VALUES (1); }
step outlast_check
{
	CALL wait_until($$EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory'
		AND clock_timestamp() - waitstart > 1.2 * current_setting('deadlock_timeout')::interval)$$);
}

permutation close_gate refresh_is_stuck alter_source done refresh_is_stuck open_gate catches_up errors
permutation close_gate refresh_is_stuck alter_lag done open_gate catches_up
permutation close_gate refresh_is_stuck drop_table done open_gate

# A worker that dies is replaced, and its refresh is on record.
permutation close_gate refresh_is_stuck kill_worker open_gate catches_up errors

# The worker has made its only check for a deadlock when a manual refresh closes the cycle.
permutation hold_gate write outlast_check refresh(*) commit catches_up errors
