-- Schedules: hard dates, bad expressions, and agreement with a plain search.
\set ECHO none
\set schema cron
\i test/lib/regress.psql
\set ECHO all
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';

-- Each row gives the next times, in UTC.  Only rows that differ are shown.
WITH cases (expression, after, expected) AS (VALUES
	('0 0 29 2 * UTC', '2096-02-29', '{2104-02-29, 2108-02-29}'),
	('0 0 L 2 * UTC', '2023-03-01', '{2024-02-29, 2025-02-28}'),
	('0 0 31 * * UTC', '2025-01-31', '{2025-03-31, 2025-05-31}'),
	('0 0 1,l * * UTC', '2025-12-02', '{2025-12-31, 2026-01-01}'),
	('0 0 * * 5L UTC', '2025-01-01', '{2025-01-31, 2025-02-28, 2025-03-28}'),
	('0 0 * Feb SUNL UTC', '2026-01-01', '{2026-02-22, 2027-02-28}'),
	('0 0 13 * FRI UTC', '2025-01-09', '{2025-01-10, 2025-01-13, 2025-01-17}'),
	('0 0 30 2 MON UTC', '2025-02-20', '{2025-02-24, 2026-02-02}'),
	('0 0 1 4/3 * UTC', '2025-01-01', '{2025-04-01, 2025-07-01, 2025-10-01, 2026-04-01}'),
	('0 0 * * saturday-sun UTC', '2025-01-01', '{2025-01-04, 2025-01-05, 2025-01-11}'),
	('0 0 * * 7 UTC', '2025-01-01', '{2025-01-05}'),
	('10-50/20 9 * * * UTC', '2025-01-01 09:10:00.5', '{2025-01-01 09:30, 2025-01-01 09:50, 2025-01-02 09:10}'),
	('* * * * * UTC', '1999-12-31 23:58:59.9', '{1999-12-31 23:59, 2000-01-01}'),
	('0 9 * * * Asia/Kathmandu', '2025-01-01', '{2025-01-01 03:15}'),
	-- A fixed time that is skipped, or repeated.
	('30 2 * * * America/New_York', '2025-03-08', '{2025-03-08 07:30, 2025-03-09 07:00, 2025-03-10 06:30}'),
	('30 1 * * * America/New_York', '2025-11-02', '{2025-11-02 05:30, 2025-11-03 06:30}'),
	('30 1 * * * America/New_York', '2025-11-02 06:10', '{2025-11-03 06:30}'),
	('0 2,3 * * * Europe/Berlin', '2025-03-30', '{2025-03-30 01:00, 2025-03-31 00:00}'),
	('0 0 * * * America/Sao_Paulo', '2018-11-03 12:00', '{2018-11-04 03:00, 2018-11-05 02:00}'),
	('15 2 * * * Australia/Lord_Howe', '2025-10-04', '{2025-10-04 15:30, 2025-10-05 15:15}'),
	('0 12 30 12 * Pacific/Apia', '2011-12-01', '{2011-12-30 10:00, 2012-12-29 22:00}'),
	-- Jobs with no fixed time keep their pace.
	('30 * * * * America/New_York', '2025-11-02 05:00', '{2025-11-02 05:30, 2025-11-02 06:30, 2025-11-02 07:30}'),
	('30 * * * * America/New_York', '2025-03-09 06:00', '{2025-03-09 06:30, 2025-03-09 07:30}'))
SELECT count(*) AS cases, string_agg(expression || ' gives ' || found::text, E'\n') FILTER (WHERE found <> wanted) AS wrong
FROM cases, CAST(expected AS timestamptz[]) AS wanted,
	LATERAL (SELECT array(SELECT next_run_times('USING CRON ' || expression, after::timestamptz, cardinality(wanted)))) AS f (found);

SELECT schedule, next_run_times(schedule, '2025-01-01', 1) FROM unnest('{1 S, 90 seconds, 5 M, 2 HOURS, P8D}'::text[]) AS schedule;

SELECT refusal(format('SELECT next_run_times(%L)', 'using cron ' || expression))
FROM unnest(ARRAY['60 * * * * UTC', '* 24 * * * UTC', '* * 0 * * UTC', '* * * smarch * UTC', '* * * * 8 UTC',
	'5-1 * * * * UTC', '*/0 * * * * UTC', '1, * * * * UTC', '* * 5L * * UTC', '99999999999 * * * * UTC',
	'* * * * *', '* * * * * Mars/Olympus', '* * * * * UTC+2', '0 0 30 2 * UTC', '* 2 * 3 0L Europe/Berlin']) AS expression;
SELECT refusal(format('SELECT next_run_times(%L)', schedule)) FROM unnest('{often, 999 ms}'::text[]) AS schedule;
SELECT refusal($$SELECT next_run_times('1 s', 'infinity')$$);

-- A random field, as its text and as the values that it stands for.
CREATE TYPE field AS (text text, matches int[]);
CREATE FUNCTION random_field(low int, high int, wildcards float8, OUT f field) LANGUAGE plpgsql AS $$
DECLARE
	a int := low + floor(random() * (high - low + 1));
	b int := a + floor(random() * (high - a + 1));
	step int := 1 + floor(random() * least(high, 20));
	form int := CASE WHEN random() < wildcards THEN 1 ELSE 2 + floor(random() * 6) END;
BEGIN
	f.text := (ARRAY['*', '*/' || step, a || '', a || ',' || b, a || '-' || b, a || '-' || b || '/' || step, a || '/' || step])[form];
	f.matches := array(SELECT v FROM generate_series(low, high) AS v WHERE (ARRAY[true, (v - low) % step = 0, v = a, v IN (a, b),
		v BETWEEN a AND b, v BETWEEN a AND b AND (v - a) % step = 0, v >= a AND (v - a) % step = 0])[form]);
END $$;

-- Every minute of three days around changes of clocks, with the latest local time that came before it.
CREATE TABLE minutes AS
SELECT zone, start, instant, instant AT TIME ZONE zone AS shown,
	max(instant AT TIME ZONE zone) OVER (PARTITION BY zone, start ORDER BY instant ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS seen
FROM (VALUES ('Europe/Berlin', timestamptz '2024-03-29 12:00'), ('Europe/Berlin', '2024-10-25 12:00'),
		('Australia/Lord_Howe', '2025-04-04'), ('America/Havana', '2025-03-08'), ('America/Havana', '2025-10-31'),
		('Pacific/Apia', '2011-12-29'), ('Asia/Kathmandu', '2024-02-27')) AS windows (zone, start),
	generate_series(start, start + '72 hours', '1 minute') AS instant;

-- The local times that each minute answers for.  A fixed time takes those that are new, skipped ones included.
CREATE TABLE readings AS
SELECT zone, start, instant, is_fixed, date_part('minute', t)::int AS minute, date_part('hour', t)::int AS hour,
	date_part('day', t)::int AS day, date_part('month', t)::int AS month, date_part('dow', t)::int AS weekday,
	date_part('day', t + '1 day') = 1 AS is_last_day, date_part('day', t + '7 days') <= 7 AS is_last_week
FROM minutes, unnest('{f, t}'::boolean[]) AS is_fixed,
	generate_series(CASE WHEN is_fixed THEN seen + '1 minute' ELSE shown END, shown, '1 minute') AS t
WHERE instant > start;
CREATE INDEX ON readings (zone, start, is_fixed);

SELECT setseed(0.25);
CREATE TABLE trials AS
SELECT zone, start, random_field(0, 59, 0.1) AS mi, random_field(0, CASE WHEN i % 2 = 0 THEN 4 ELSE 23 END, 0.1) AS h, i % 2 = 0 AS is_early,
	random_field(1, 28, 0.7) AS d, random_field(1, 12, 0.8) AS mo, random_field(0, 6, 0.7) AS w,
	random() < 0.2 AS last_day, CASE WHEN random() < 0.2 THEN floor(random() * 7)::int END AS last_weekday
FROM (SELECT DISTINCT zone, start FROM minutes ORDER BY 1, 2) AS windows, generate_series(1, 60) AS i;

-- Fields that were drawn from part of their range are spelt out.
UPDATE trials SET h.text = array_to_string((h).matches, ',') WHERE is_early;
UPDATE trials SET d.text = array_to_string((d).matches, ',') WHERE (d).text <> '*';
UPDATE trials SET d.matches = array(SELECT generate_series(1, 31)) WHERE (d).text = '*';
UPDATE trials SET d.text = (d).text || ',L' WHERE last_day;
UPDATE trials SET w.text = (w).text || ',' || last_weekday || 'L' WHERE last_weekday IS NOT NULL;

WITH compared AS MATERIALIZED (
	SELECT schedule,
		array(SELECT DISTINCT instant FROM readings AS r
			  WHERE (r.zone, r.start, is_fixed) = (t.zone, t.start, (mi).text !~ '^\*' AND (h).text !~ '^\*')
				AND minute = ANY ((mi).matches) AND hour = ANY ((h).matches) AND month = ANY ((mo).matches)
				AND (day = ANY ((d).matches) OR (last_day AND is_last_day))::int +
					(weekday = ANY ((w).matches) OR (weekday IS NOT DISTINCT FROM last_weekday AND is_last_week))::int >=
					CASE WHEN '*' IN ((d).text, (w).text) THEN 2 ELSE 1 END
			  ORDER BY 1) AS searched, start
	FROM trials AS t, concat_ws(' ', 'USING CRON', (mi).text, (h).text, (d).text, (mo).text, (w).text, zone) AS schedule)
SELECT count(*) AS trials, count(*) FILTER (WHERE searched <> '{}') > 250 AS most_fire,
	string_agg(schedule || ' from ' || start, E'\n') FILTER (WHERE searched <> array(
		SELECT t FROM next_run_times(schedule, start, cardinality(searched) + 1) AS t WHERE t <= start + '72 hours')) AS wrong
FROM compared;

SET client_min_messages = warning;
DROP SCHEMA cron CASCADE;
