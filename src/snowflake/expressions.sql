
-- The functions that translated expressions call.  Those that are STABLE depend only
-- on settings that a dynamic table fixes, and the delta engine knows them by their
-- prefix.  A form for anyelement returns its argument, and is inlined away.

CREATE FUNCTION dynamic_tables.sf_text(anyelement) RETURNS anyelement
	LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT $1';
CREATE FUNCTION dynamic_tables.sf_text(text) RETURNS text
	IMMUTABLE PARALLEL SAFE RETURN $1;
CREATE FUNCTION dynamic_tables.sf_text(jsonb) RETURNS text
	IMMUTABLE PARALLEL SAFE RETURN $1 #>> '{}';

CREATE FUNCTION dynamic_tables.sf_number(anyelement) RETURNS anyelement
	LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT $1';
CREATE FUNCTION dynamic_tables.sf_number(text) RETURNS numeric
	IMMUTABLE PARALLEL SAFE RETURN $1::numeric;
CREATE FUNCTION dynamic_tables.sf_number(jsonb) RETURNS numeric
	IMMUTABLE PARALLEL SAFE RETURN ($1 #>> '{}')::numeric;

-- A time since 1970, in units of 10^-scale seconds.  With no scale, the value's size decides the unit.
CREATE FUNCTION dynamic_tables.sf_epoch_text(value numeric, scale integer DEFAULT NULL) RETURNS text
	STABLE PARALLEL SAFE
	RETURN to_char(timestamp '1970-01-01' + interval '1 microsecond' * (value * 10::numeric ^ (6 - coalesce(scale,
		CASE WHEN value < 31536000000 THEN 0 WHEN value < 31536000000000 THEN 3 WHEN value < 31536000000000000 THEN 6 ELSE 9 END)))::float8,
		'YYYY-MM-DD HH24:MI:SS.US"+00"');

-- Turn a value into something that can be cast to a date, time or timestamp.
CREATE FUNCTION dynamic_tables.sf_moment(anyelement) RETURNS anyelement
	LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT $1';
CREATE FUNCTION dynamic_tables.sf_moment(text) RETURNS text
	STABLE PARALLEL SAFE
	RETURN CASE WHEN length($1) > 8 AND ltrim($1, '0123456789.') = '' AND $1 NOT LIKE '%.%.%'
		THEN dynamic_tables.sf_epoch_text($1::numeric) ELSE $1 END;
CREATE FUNCTION dynamic_tables.sf_moment(jsonb) RETURNS text
	STABLE PARALLEL SAFE
	RETURN CASE jsonb_typeof($1) WHEN 'number' THEN dynamic_tables.sf_epoch_text(($1 #>> '{}')::numeric)
		ELSE dynamic_tables.sf_moment($1 #>> '{}') END;
CREATE FUNCTION dynamic_tables.sf_moment(numeric) RETURNS text
	STABLE PARALLEL SAFE RETURN dynamic_tables.sf_epoch_text($1);
CREATE FUNCTION dynamic_tables.sf_moment(bigint) RETURNS text
	STABLE PARALLEL SAFE RETURN dynamic_tables.sf_epoch_text($1);
CREATE FUNCTION dynamic_tables.sf_moment(integer) RETURNS text
	STABLE PARALLEL SAFE RETURN dynamic_tables.sf_epoch_text($1);

CREATE FUNCTION dynamic_tables.sf_timestamp(anyelement) RETURNS anyelement
	LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT $1';
CREATE FUNCTION dynamic_tables.sf_timestamp(text) RETURNS timestamp
	STABLE PARALLEL SAFE RETURN dynamic_tables.sf_moment($1)::timestamp;
CREATE FUNCTION dynamic_tables.sf_timestamp(jsonb) RETURNS timestamp
	STABLE PARALLEL SAFE RETURN dynamic_tables.sf_moment($1)::timestamp;

-- Each call takes a subtransaction, as only that can catch an error.
CREATE FUNCTION dynamic_tables.sf_try_cast(value text, type anyelement, type_name text) RETURNS anyelement
	LANGUAGE plpgsql STABLE AS $$
DECLARE
	result ALIAS FOR $0;
	limits text[] := pg_catalog.regexp_match(type_name, '\((\d+)(?:, *(\d+))?\)');
BEGIN
	IF pg_catalog.pg_typeof(type) IN ('smallint'::regtype, 'integer'::regtype, 'bigint'::regtype) THEN
		result := value::numeric;
	ELSIF pg_catalog.pg_typeof(type) IN ('date'::regtype, 'timestamp'::regtype, 'timestamptz'::regtype) THEN
		-- PostgreSQL would read words such as "today", which are no dates in Snowflake.
		result := CASE WHEN value ~ '\d' THEN dynamic_tables.sf_moment(value) END;
	ELSE
		result := value;
	END IF;
	IF limits IS NULL THEN
		RETURN CASE WHEN pg_catalog.pg_typeof(type) <> 'numeric'::regtype OR value !~* 'nan|inf' THEN result END;
	ELSIF pg_catalog.pg_typeof(type) = 'numeric'::regtype THEN
		RETURN CASE WHEN pg_catalog.abs(pg_catalog.round(value::numeric, coalesce(limits[2], '0')::integer)) <
			10::numeric ^ (limits[1]::integer - coalesce(limits[2], '0')::integer) THEN result END;
	END IF;
	RETURN CASE WHEN type_name !~* 'char' OR pg_catalog.length(value) <= limits[1]::integer THEN result END;
EXCEPTION WHEN data_exception THEN
	RETURN NULL;
END $$;

CREATE FUNCTION dynamic_tables.sf_try_to_timestamp(value text, format text) RETURNS timestamptz
	LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
	RETURN CASE WHEN value ~ '\d' THEN pg_catalog.to_timestamp(value, format) END;
EXCEPTION WHEN data_exception THEN
	RETURN NULL;
END $$;

CREATE FUNCTION dynamic_tables.sf_try_to_number(value text, format text) RETURNS numeric
	LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
	RETURN pg_catalog.to_number(value, format);
EXCEPTION WHEN data_exception THEN
	RETURN NULL;
END $$;

-- Numbers.  A quotient has six more decimals than its dividend, up to twelve.

CREATE FUNCTION dynamic_tables.sf_divide(numeric, numeric) RETURNS numeric
	IMMUTABLE PARALLEL SAFE
	RETURN round(round($1, coalesce(scale($1), 0) + 24) / $2, greatest(scale($1), least(scale($1) + 6, 12)));
CREATE FUNCTION dynamic_tables.sf_divide(float8, float8) RETURNS float8 IMMUTABLE PARALLEL SAFE RETURN $1 / $2;
CREATE FUNCTION dynamic_tables.sf_divide(interval, float8) RETURNS interval IMMUTABLE PARALLEL SAFE RETURN $1 / $2;
CREATE FUNCTION dynamic_tables.sf_divide(money, float8) RETURNS money IMMUTABLE PARALLEL SAFE RETURN $1 / $2;

-- Make an integer a numeric.  Left to itself, PostgreSQL would convert it to a float.
CREATE FUNCTION dynamic_tables.sf_exact(anyelement) RETURNS anyelement
	LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT $1';
CREATE FUNCTION dynamic_tables.sf_exact(smallint) RETURNS numeric IMMUTABLE PARALLEL SAFE RETURN $1::numeric;
CREATE FUNCTION dynamic_tables.sf_exact(integer) RETURNS numeric IMMUTABLE PARALLEL SAFE RETURN $1::numeric;
CREATE FUNCTION dynamic_tables.sf_exact(bigint) RETURNS numeric IMMUTABLE PARALLEL SAFE RETURN $1::numeric;
CREATE FUNCTION dynamic_tables.sf_exact(text) RETURNS numeric IMMUTABLE PARALLEL SAFE RETURN $1::numeric;
CREATE FUNCTION dynamic_tables.sf_exact(jsonb) RETURNS numeric IMMUTABLE PARALLEL SAFE RETURN ($1 #>> '{}')::numeric;

CREATE FUNCTION dynamic_tables.sf_div0(numeric, numeric) RETURNS numeric
	IMMUTABLE PARALLEL SAFE
	RETURN CASE WHEN $2 = 0 THEN dynamic_tables.sf_divide($1 * 0, 1) ELSE dynamic_tables.sf_divide($1, $2) END;
CREATE FUNCTION dynamic_tables.sf_div0(float8, float8) RETURNS float8
	IMMUTABLE PARALLEL SAFE RETURN CASE WHEN $2 = 0 AND $1 IS NOT NULL THEN 0 ELSE $1 / nullif($2, 0) END;

CREATE FUNCTION dynamic_tables.sf_floor(numeric, integer) RETURNS numeric
	IMMUTABLE PARALLEL SAFE RETURN round(floor($1 * 10::numeric ^ $2) / 10::numeric ^ $2, $2);

CREATE FUNCTION dynamic_tables.sf_greatest(VARIADIC anycompatiblearray) RETURNS anycompatible
	LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT v FROM pg_catalog.unnest($1) AS v ORDER BY v DESC NULLS FIRST LIMIT 1';
CREATE FUNCTION dynamic_tables.sf_least(VARIADIC anycompatiblearray) RETURNS anycompatible
	LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT v FROM pg_catalog.unnest($1) AS v ORDER BY v NULLS FIRST LIMIT 1';

CREATE FUNCTION dynamic_tables.sf_random() RETURNS bigint
	RETURN (floor(random() * 4294967296)::bigint << 32) | floor(random() * 4294967296)::bigint;
CREATE FUNCTION dynamic_tables.sf_uniform(integer, integer) RETURNS integer
	RETURN ($1 + floor(random() * ($2::float8 - $1 + 1)))::integer;
CREATE FUNCTION dynamic_tables.sf_uniform(bigint, bigint) RETURNS bigint
	RETURN $1 + floor(random() * ($2::float8 - $1 + 1))::bigint;
CREATE FUNCTION dynamic_tables.sf_uniform(numeric, numeric) RETURNS numeric
	RETURN $1 + floor(random()::numeric * ($2 - $1 + 1));
CREATE FUNCTION dynamic_tables.sf_randstr(integer) RETURNS text
	RETURN (SELECT coalesce(string_agg(substr('0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ',
											  1 + floor(random() * 62)::integer, 1), ''), '')
			FROM generate_series(1, $1));

-- For IGNORE NULLS.  An aggregate with a strict transition function passes over nulls.
CREATE FUNCTION dynamic_tables.sf_former(anyelement, anyelement) RETURNS anyelement
	LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS 'SELECT $1';
CREATE FUNCTION dynamic_tables.sf_latter(anyelement, anyelement) RETURNS anyelement
	LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS 'SELECT $2';
CREATE AGGREGATE dynamic_tables.sf_first(anyelement) (SFUNC = dynamic_tables.sf_former, STYPE = anyelement, PARALLEL = SAFE);
CREATE AGGREGATE dynamic_tables.sf_last(anyelement) (SFUNC = dynamic_tables.sf_latter, STYPE = anyelement, PARALLEL = SAFE);

-- Strings

-- PostgreSQL's left() and right() would count a negative length from the other end.
CREATE FUNCTION dynamic_tables.sf_not_negative(integer) RETURNS integer
	IMMUTABLE PARALLEL SAFE RETURN CASE WHEN $1 < 0 THEN 0 ELSE $1 END;

CREATE FUNCTION dynamic_tables.sf_split(subject text, separator text) RETURNS jsonb
	STABLE STRICT PARALLEL SAFE RETURN CASE $1 WHEN '' THEN '[""]' ELSE to_jsonb(string_to_array($1, $2)) END;

CREATE FUNCTION dynamic_tables.sf_position(wanted text, subject text, start integer) RETURNS integer
	IMMUTABLE STRICT PARALLEL SAFE
	RETURN coalesce(nullif(strpos(substr($2, greatest($3, 1)), $1), 0) + greatest($3, 1) - 1, 0);

CREATE FUNCTION dynamic_tables.sf_substr(subject text, start integer, count integer DEFAULT 1073741823) RETURNS text
	IMMUTABLE PARALLEL SAFE
	RETURN CASE WHEN start < -length($1) THEN ''
		ELSE substr($1, CASE WHEN start < 0 THEN length($1) + start + 1 WHEN start = 0 THEN 1 ELSE start END,
					CASE WHEN count < 0 THEN 0 ELSE count END) END;

CREATE FUNCTION dynamic_tables.sf_sha2(subject text, bits integer) RETURNS text
	STABLE PARALLEL SAFE
	RETURN encode(CASE bits WHEN 224 THEN sha224(convert_to($1, 'UTF8')) WHEN 256 THEN sha256(convert_to($1, 'UTF8'))
		WHEN 384 THEN sha384(convert_to($1, 'UTF8')) WHEN 512 THEN sha512(convert_to($1, 'UTF8')) END, 'hex');

-- The parameter "e" asks for the first group.
CREATE FUNCTION dynamic_tables.sf_regexp_substr(subject text, pattern text, start integer DEFAULT 1, occurrence integer DEFAULT 1,
	parameters text DEFAULT 'c', subexpression integer DEFAULT NULL) RETURNS text
	IMMUTABLE PARALLEL SAFE
	RETURN regexp_substr($1, pattern, start, occurrence, replace(parameters, 'e', ''),
		coalesce(subexpression, (strpos(parameters, 'e') > 0)::integer));

CREATE FUNCTION dynamic_tables.sf_split_to_table(subject text, separator text) RETURNS TABLE (index integer, value text)
	IMMUTABLE PARALLEL SAFE
BEGIN ATOMIC
	SELECT number::integer, part FROM jsonb_array_elements_text(dynamic_tables.sf_split($1, $2)) WITH ORDINALITY AS parts (part, number);
END;

-- Dates and times.  A result has the type of the argument, so a date stays a date.

CREATE FUNCTION dynamic_tables.sf_dateadd(anyelement, interval) RETURNS anyelement
	LANGUAGE sql STABLE PARALLEL SAFE AS 'SELECT $1 + $2';

CREATE FUNCTION dynamic_tables.sf_date_trunc(text, anyelement) RETURNS anyelement
	LANGUAGE sql STABLE PARALLEL SAFE AS 'SELECT pg_catalog.date_trunc($1, $2)';

CREATE FUNCTION dynamic_tables.sf_last_day(anyelement, unit text DEFAULT 'month') RETURNS date
	LANGUAGE sql STABLE PARALLEL SAFE AS $$
	SELECT (pg_catalog.date_trunc(unit, $1::timestamp) - interval '1 day' + CASE unit WHEN 'week' THEN interval '7 days'
		WHEN 'month' THEN interval '1 month' WHEN 'quarter' THEN interval '3 months' WHEN 'year' THEN interval '1 year' END)::date $$;

-- Adding months to the last day of a month gives the last day of the resulting month.
CREATE FUNCTION dynamic_tables.sf_add_months(anyelement, integer) RETURNS anyelement
	LANGUAGE sql STABLE PARALLEL SAFE AS $$
	SELECT CASE WHEN $1::date = dynamic_tables.sf_last_day($1)
		THEN $1 + interval '1 day' + $2 * interval '1 month' - interval '1 day' ELSE $1 + $2 * interval '1 month' END $$;

-- Whole months between like days or between last days, and otherwise 31 days to a month.
CREATE FUNCTION dynamic_tables.sf_months_between(later timestamp, earlier timestamp) RETURNS numeric
	IMMUTABLE PARALLEL SAFE
	RETURN round((extract(year FROM $1) - extract(year FROM $2)) * 12 + extract(month FROM $1) - extract(month FROM $2) +
		CASE WHEN extract(day FROM $1) = extract(day FROM $2) OR extract(day FROM $1::date + 1) + extract(day FROM $2::date + 1) = 2 THEN 0
		ELSE extract(epoch FROM ($1 - date_trunc('month', $1)) - ($2 - date_trunc('month', $2))) / (31 * 86400) END, 6);

-- The number of the unit that a time lies in.  Weeks begin on Monday.
CREATE FUNCTION dynamic_tables.sf_unit_number(unit text, moment timestamp) RETURNS numeric
	IMMUTABLE PARALLEL SAFE
	RETURN CASE unit
		WHEN 'year' THEN extract(year FROM $2) - 1970
		WHEN 'quarter' THEN (extract(year FROM $2) - 1970) * 4 + extract(quarter FROM $2) - 1
		WHEN 'month' THEN (extract(year FROM $2) - 1970) * 12 + extract(month FROM $2) - 1
		WHEN 'week' THEN floor(($2::date - date '1969-12-29') / 7.0)
		WHEN 'day' THEN $2::date - date '1970-01-01'
		WHEN 'hour' THEN floor(floor(extract(epoch FROM $2)) / 3600)
		WHEN 'minute' THEN floor(floor(extract(epoch FROM $2)) / 60)
		WHEN 'second' THEN floor(extract(epoch FROM $2))
		WHEN 'millisecond' THEN floor(extract(epoch FROM $2) * 1000)
		WHEN 'microsecond' THEN extract(epoch FROM $2) * 1000000
		WHEN 'nanosecond' THEN extract(epoch FROM $2) * 1000000000 END;

-- The number of the unit's boundaries that lie between two times.
CREATE FUNCTION dynamic_tables.sf_datediff(unit text, earlier timestamp, later timestamp) RETURNS bigint
	IMMUTABLE PARALLEL SAFE
	RETURN (dynamic_tables.sf_unit_number(unit, $3) - dynamic_tables.sf_unit_number(unit, $2))::bigint;
CREATE FUNCTION dynamic_tables.sf_datediff(unit text, earlier date, later date) RETURNS bigint
	IMMUTABLE PARALLEL SAFE RETURN dynamic_tables.sf_datediff(unit, $2::timestamp, $3::timestamp);
CREATE FUNCTION dynamic_tables.sf_datediff(unit text, earlier time, later time) RETURNS bigint
	IMMUTABLE PARALLEL SAFE RETURN dynamic_tables.sf_datediff(unit, date '1970-01-01' + $2, date '1970-01-01' + $3);

-- Days are those of the calendar, and hours those that passed, even where the clocks changed.
CREATE FUNCTION dynamic_tables.sf_datediff(unit text, earlier timestamptz, later timestamptz) RETURNS bigint
	STABLE PARALLEL SAFE
	RETURN dynamic_tables.sf_datediff(unit, $2::timestamp,
		CASE WHEN unit IN ('year', 'quarter', 'month', 'week', 'day') THEN $3::timestamp
			ELSE $2::timestamp + (($3 AT TIME ZONE 'UTC') - ($2 AT TIME ZONE 'UTC')) END);

CREATE FUNCTION dynamic_tables.sf_time_slice(anyelement, size integer, unit text, edge text DEFAULT 'START') RETURNS anyelement
	LANGUAGE sql STABLE PARALLEL SAFE AS $$
	SELECT CASE unit WHEN 'week' THEN timestamp '1969-12-29' ELSE timestamp '1970-01-01' END +
		CASE unit WHEN 'quarter' THEN interval '3 months' ELSE ('1 ' || unit)::interval END * size *
		(pg_catalog.floor(dynamic_tables.sf_unit_number(unit, $1::timestamp) / size) + (pg_catalog.upper(edge) = 'END')::integer) $$;

-- Semi-structured data

CREATE FUNCTION dynamic_tables.sf_object(keys text[], elements jsonb[]) RETURNS jsonb
	STABLE PARALLEL SAFE
	RETURN (SELECT coalesce(jsonb_object_agg(key, element), '{}') FROM unnest(keys, elements) AS pairs (key, element)
			WHERE key IS NOT NULL AND element IS NOT NULL);

CREATE FUNCTION dynamic_tables.sf_array(jsonb) RETURNS jsonb
	STABLE PARALLEL SAFE
	RETURN CASE WHEN jsonb_typeof($1) = 'array' THEN $1 WHEN jsonb_typeof($1) <> 'null' THEN jsonb_build_array($1) END;

CREATE FUNCTION dynamic_tables.sf_array_size(jsonb) RETURNS integer
	IMMUTABLE PARALLEL SAFE RETURN CASE jsonb_typeof($1) WHEN 'array' THEN jsonb_array_length($1) END;

CREATE FUNCTION dynamic_tables.sf_array_to_string(jsonb, text) RETURNS text
	STABLE STRICT PARALLEL SAFE RETURN array_to_string(ARRAY(SELECT jsonb_array_elements_text($1)), $2, '');
CREATE FUNCTION dynamic_tables.sf_array_to_string(anyarray, text) RETURNS text
	LANGUAGE sql STABLE PARALLEL SAFE AS 'SELECT pg_catalog.array_to_string($1, $2)';

CREATE FUNCTION dynamic_tables.sf_get(jsonb, text) RETURNS jsonb IMMUTABLE PARALLEL SAFE RETURN $1 -> $2;
CREATE FUNCTION dynamic_tables.sf_get(jsonb, float8) RETURNS jsonb IMMUTABLE PARALLEL SAFE RETURN $1 -> $2::integer;

CREATE FUNCTION dynamic_tables.sf_get_path(document jsonb, path text) RETURNS jsonb
	IMMUTABLE STRICT PARALLEL SAFE
	RETURN $1 #> ARRAY(SELECT coalesce(step[1], step[2], step[3])
					   FROM regexp_matches(path, '"([^"]*)"|''([^'']*)''|([^].:["'']+)', 'g') AS step);

CREATE FUNCTION dynamic_tables.sf_typeof(jsonb) RETURNS text
	IMMUTABLE PARALLEL SAFE
	RETURN CASE jsonb_typeof($1) WHEN 'string' THEN 'VARCHAR' WHEN 'null' THEN 'NULL_VALUE'
		WHEN 'number' THEN CASE WHEN scale($1::numeric) = 0 THEN 'INTEGER' ELSE 'DECIMAL' END
		ELSE upper(jsonb_typeof($1)) END;

-- JSON as text, without the spaces that jsonb puts between elements.
CREATE FUNCTION dynamic_tables.sf_json_text(jsonb) RETURNS text
	IMMUTABLE PARALLEL SAFE RETURN regexp_replace($1::text, '("(?:[^"\\]|\\.)*")| ', '\1', 'g');

CREATE FUNCTION dynamic_tables.sf_flatten(input jsonb, base text DEFAULT '', keep_empty boolean DEFAULT false, mode text DEFAULT 'BOTH')
	RETURNS TABLE (key text, path text, index integer, value jsonb, this jsonb)
	IMMUTABLE PARALLEL SAFE ROWS 10
BEGIN ATOMIC
	SELECT NULL::text, base || '[' || (number - 1)::text || ']', number::integer - 1, element, input
	FROM jsonb_array_elements(CASE WHEN jsonb_typeof(input) = 'array' AND upper(mode) <> 'OBJECT' THEN input END)
		WITH ORDINALITY AS elements (element, number)
	UNION ALL
	SELECT name, base || CASE base WHEN '' THEN '' ELSE '.' END || name, NULL, element, input
	FROM jsonb_each(CASE WHEN jsonb_typeof(input) = 'object' AND upper(mode) <> 'ARRAY' THEN input END) AS pairs (name, element)
	UNION ALL
	SELECT NULL, base, NULL, NULL, input
	WHERE keep_empty AND NOT coalesce(jsonb_typeof(input) = 'array' AND upper(mode) <> 'OBJECT' AND input <> '[]' OR
									  jsonb_typeof(input) = 'object' AND upper(mode) <> 'ARRAY' AND input <> '{}', false);
END;

CREATE FUNCTION dynamic_tables.sf_flatten_deep(input jsonb, descends boolean, base text DEFAULT '',
	keep_empty boolean DEFAULT false, mode text DEFAULT 'BOTH')
	RETURNS TABLE (key text, path text, index integer, value jsonb, this jsonb)
	IMMUTABLE PARALLEL SAFE ROWS 10
BEGIN ATOMIC
	WITH RECURSIVE found AS (
		SELECT * FROM dynamic_tables.sf_flatten(input, base, keep_empty, mode)
		UNION ALL
		SELECT part.* FROM found, dynamic_tables.sf_flatten(found.value, found.path, false, mode) AS part WHERE descends)
	SELECT * FROM found;
END;
