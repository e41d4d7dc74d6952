-- What the scheduler does unasked.
\set ECHO none
\set schema scheduling
\i test/lib/regress.psql
\set ECHO all
CREATE TABLE raw (value text);
INSERT INTO raw VALUES ('1');

-- It does the first load of a table made without data, and follows DOWNSTREAM.
SELECT create_dynamic_table('parsed', 'SELECT value::int FROM raw', 'downstream');
CREATE MATERIALIZED VIEW total WITH (dynamic_tables.target_lag = '50 ms') AS
	SELECT sum(value) FROM parsed WITH NO DATA;
CALL wait_until($$(SELECT rows = 1 FROM tables WHERE name = 'total')$$);
INSERT INTO raw VALUES ('2');
CALL wait_until('(SELECT sum = 3 FROM total)');
SELECT refresh_trigger, refresh_action FROM refresh_history('total');

-- A witness shows when the scheduler has had its chance to see a change.
SELECT create_dynamic_table('witness', 'SELECT count(*) FROM raw', '50 ms');

-- A quiet table stays fresh without a history entry.
CALL let_scheduler_pass();
SELECT count(*) FROM refresh_history('witness');

-- It leaves alone a manual table, one that nothing follows, one with time to
-- spare, and one that is suspended upstream.
SELECT create_dynamic_table('by_hand', 'SELECT value FROM raw', 'manual');
SELECT create_dynamic_table('after_hand', 'SELECT count(*) FROM by_hand', '50 ms');
SELECT create_dynamic_table('unfollowed', 'SELECT value FROM raw', 'downstream');
SELECT create_dynamic_table('hourly', 'SELECT value FROM raw', '1 hour');
SELECT suspend('parsed');
INSERT INTO raw VALUES ('4');
CALL let_scheduler_pass();
SELECT name, rows FROM tables WHERE name IN ('by_hand', 'unfollowed', 'hourly', 'parsed') ORDER BY name;
TABLE total;
SELECT resume('parsed');
CALL wait_until('(SELECT sum = 7 FROM total)');

-- What rests on a manual table follows it, and is no fresher.
SELECT refreshed('by_hand');
CALL wait_until('(SELECT count = 3 FROM after_hand)');
CALL let_scheduler_pass();
SELECT count(DISTINCT data_timestamp) FROM tables WHERE name IN ('by_hand', 'after_hand');

-- To stand at one instant with another input, a manual table is brought along.
SELECT create_dynamic_table('both', 'SELECT (SELECT count(*) FROM by_hand) AS a, count(*) AS b FROM raw', '50 ms');
INSERT INTO raw VALUES ('8');
CALL wait_until('(SELECT b = 4 FROM "both")');
TABLE "both";

-- A change that is not decoded is noticed too.
CREATE FUNCTION bonus(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN n + 1; END';
SELECT create_dynamic_table('bonuses', 'SELECT max(bonus(value)) FROM parsed', '50 ms');
CALL let_scheduler_pass();
CREATE OR REPLACE FUNCTION bonus(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN n + 2; END';
CALL wait_until('(SELECT max = 10 FROM bonuses)');
DROP MATERIALIZED VIEW bonuses;

-- A bad row stops a table and its consumer at their last good result, until it is mended.
INSERT INTO raw VALUES ('sixteen');
CALL wait_until($$EXISTS (SELECT FROM refresh_history('total', error_only => true))$$);
SELECT DISTINCT name, state, state_code, state_message, refresh_trigger
FROM refresh_history(error_only => true) ORDER BY name;
TABLE total;
UPDATE raw SET value = '16' WHERE value = 'sixteen';
CALL wait_until('(SELECT sum = 31 FROM total)');

-- Left unmended, the retries slow down, and after the fifth failure it is suspended.
SELECT now() AS broken_at \gset
INSERT INTO raw VALUES ('thirty-two');
CALL wait_until($$(SELECT scheduling_state = 'SUSPENDED' FROM tables WHERE name = 'parsed')$$);
SELECT name, state_reason FROM tables WHERE scheduling_state = 'SUSPENDED' ORDER BY name;
SELECT failure, pause >= 2 ^ (failure - 2) * interval '1 second' AS backed_off
FROM (SELECT row_number() OVER w AS failure, refresh_start_time - lag(refresh_end_time) OVER w AS pause
	FROM refresh_history('parsed', error_only => true, data_timestamp_start => :'broken_at')
	WINDOW w AS (ORDER BY refresh_start_time)) AS failures;
UPDATE raw SET value = '32' WHERE value = 'thirty-two';
CALL let_scheduler_pass();
TABLE total;
SELECT resume('parsed');
CALL wait_until('(SELECT sum = 63 FROM total)');

SELECT maximum_lag > interval '0' AS has_maximum, time_within_target_lag_ratio BETWEEN 0 AND 1 AS has_ratio
FROM tables WHERE name = 'witness';

SET client_min_messages = warning;
DROP SCHEMA scheduling CASCADE;
