-- The lag policy, run on a simulated clock.  Times are in microseconds.
\set ECHO none
\set schema policy
\i test/lib/regress.psql
\set ECHO all
CREATE FUNCTION due(fresh_at bigint, lag bigint, duration bigint) RETURNS bigint
	LANGUAGE c STRICT AS :'pure_functions', 'dt_policy_due';
CREATE FUNCTION expected_duration(expected bigint, measured bigint) RETURNS bigint
	LANGUAGE c STRICT AS :'pure_functions', 'dt_policy_expected_duration';
CREATE FUNCTION retry(failed_at bigint, lag bigint, failures int) RETURNS bigint
	LANGUAGE c STRICT AS :'pure_functions', 'dt_policy_retry';
CREATE FUNCTION micros(span interval) RETURNS bigint RETURN extract(epoch FROM span) * 1000000;

-- Refresh a busy table 200 times.  Each takes one of the durations, in turn.
CREATE FUNCTION simulate(lag interval, VARIADIC durations interval[],
	OUT misses int, OUT worst_share_of_lag numeric, OUT refreshes_per_lag numeric) LANGUAGE plpgsql AS $$
DECLARE
	clock bigint := 0;
	fresh_at bigint := 0;
	expected bigint := micros(durations[1]);
	started bigint;
	took bigint;
BEGIN
	misses := 0;
	FOR turn IN 0 .. 199 LOOP
		started := greatest(clock, due(fresh_at, micros(lag), expected));
		took := micros(durations[turn % cardinality(durations) + 1]);
		clock := started + took;
		misses := misses + (clock - fresh_at > micros(lag))::int;
		worst_share_of_lag := greatest(worst_share_of_lag, round((clock - fresh_at)::numeric / micros(lag), 2));
		expected := expected_duration(expected, took);
		fresh_at := started;
	END LOOP;
	refreshes_per_lag := round(200.0 * micros(lag) / clock, 1);
END $$;

-- A steady table keeps its lag, and is not refreshed much more often than that needs.
SELECT lag::text, duration::text, simulated.*
FROM (VALUES ('10 ms', '1 ms'), ('100 ms', '5 ms'), ('1 minute', '1 second'), ('1 minute', '20 seconds'),
	('1 day', '1 minute')) AS cases (lag, duration), simulate(lag::interval, duration::interval) AS simulated;

-- So does one whose refreshes take twice as long now and then.
SELECT * FROM simulate('1 minute', '10 s', '10 s', '10 s', '10 s', '10 s', '10 s', '20 s');

-- One that cannot keep its lag runs back to back.
SELECT * FROM simulate('1 second', '2 seconds');

-- Even so, a quiet one is not looked at without pause.
SELECT due(0, micros('1 second'), micros('1 hour'));

-- One slow refresh is believed at once, and forgotten by degrees.
WITH RECURSIVE estimates (turn, expected) AS (
	SELECT 0, expected_duration(1000, 100000)
	UNION ALL SELECT turn + 1, expected_duration(expected, 1000) FROM estimates WHERE turn < 20)
SELECT * FROM estimates WHERE turn IN (0, 1, 5, 20);

-- Retries double, from a second or more, up to ten minutes.
SELECT failures, retry(0, micros('100 ms'), failures) / 1000000 AS short_lag,
	retry(0, micros('1 day'), failures) / 1000000 AS long_lag
FROM unnest(ARRAY[1, 2, 3, 4, 5, 11, 2147483647]) AS failures;
SELECT retry(0, micros('1 day'), 0) < 0 AS no_wait_without_failure;

SET client_min_messages = warning;
DROP SCHEMA policy CASCADE;
