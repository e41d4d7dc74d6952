-- pg_read_all_data can read pg_statistic, so ANALYZE must take no sample of a private table.
-- No query is planned on private tables, so they need no statistics.  This file must come after
-- every file that creates one.
DO $$
DECLARE
	alteration text;
BEGIN
	FOR alteration IN
		SELECT format('ALTER MATERIALIZED VIEW %s %s', attrelid::regclass, string_agg(format('ALTER %I SET STATISTICS 0', attname), ', '))
		FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_class ON oid = attrelid
		WHERE relnamespace = 'dynamic_tables'::regnamespace AND relkind = 'm' AND attnum > 0
		GROUP BY attrelid
	LOOP
		EXECUTE alteration;
	END LOOP;
END
$$;
