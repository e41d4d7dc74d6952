-- One row for each expectation that has been checked.  "basis" is ExpectationCount.condition_hash.
CREATE MATERIALIZED VIEW dynamic_tables._violations WITH (fillfactor = 50) AS
SELECT NULL::oid AS relid,
	NULL::text AS name,
	NULL::bigint AS basis,
	NULL::bigint AS violations,
	NULL::text AS error
WITH NO DATA;
CREATE INDEX _violations_key ON dynamic_tables._violations (relid);

-- An error message can quote data, so keep the messages out of pg_statistic.
ALTER MATERIALIZED VIEW dynamic_tables._violations ALTER error SET STATISTICS 0;

