-- Nobody reads through a stream what they could not read from its source.
\set ECHO none
\set schema stream_privileges
\i test/lib/streams.psql
\set ECHO all
CREATE ROLE regress_owner;
CREATE ROLE regress_user;
CREATE ROLE regress_all IN ROLE pg_read_all_data;
SET ROLE regress_owner;
CREATE TABLE t (id int PRIMARY KEY, secret text);
CREATE VIEW public_part AS SELECT id FROM t;
CREATE VIEW as_reader WITH (security_invoker) AS TABLE t;
SELECT create_stream('s', 't'), create_stream('of_part', 'public_part'), create_stream('of_as_reader', 'as_reader');
CREATE VIEW over_s AS TABLE s;
INSERT INTO t VALUES (1, 'x');

SET ROLE regress_user;
CREATE TABLE sink (id int);
SELECT count(*) FROM streams;
SELECT statement, refusal(statement)
FROM unnest(ARRAY['TABLE s', 'INSERT INTO sink SELECT id FROM s', $$SELECT stream_has_data('s')$$,
	$$SELECT drop_stream('s')$$, $$SELECT create_stream('s', 'sink', or_replace => true)$$,
	$$SELECT create_stream('mine', 't')$$, 'TRUNCATE t']) AS statement;

-- A grant on the stream, or on some columns of the source, is not enough, even to consume.
SET ROLE regress_owner;
GRANT SELECT ON s, over_s, of_part, of_as_reader, public_part, as_reader TO regress_user;
GRANT DELETE ON s TO regress_user;
GRANT SELECT (id) ON t TO regress_user;
SET ROLE regress_user;
SELECT statement, refusal(statement)
FROM unnest(ARRAY['TABLE s', 'TABLE over_s', 'INSERT INTO sink SELECT id FROM s WHERE false', 'TABLE of_as_reader']) AS statement;

-- A view lends its owner's rights to its stream's readers, as to its own.
SELECT shown('of_part');

SET ROLE regress_owner;
GRANT SELECT ON t TO regress_user;
SET ROLE regress_user;
SELECT shown('s'), shown('of_as_reader');

-- A grant on the source is not enough either, even after another role has begun to read in the transaction.
BEGIN;
SET ROLE regress_owner;
REVOKE SELECT ON s FROM regress_user;
SELECT shown('s');
SET ROLE regress_user;
SELECT refusal(pg_get_viewdef('s')) AS by_its_query, refusal('TABLE over_s') AS by_view;
ROLLBACK;

-- SELECT is not enough to start tracking.
SELECT refusal($$SELECT create_stream('mine', 't')$$), refusal($$SELECT create_stream('mine', 'public_part')$$) LIKE '42501%' AS by_view;
SET ROLE regress_owner;
SELECT allow_tracking('t', 'regress_user');
SET ROLE regress_user;
SELECT create_stream('mine', 't');

-- A policy shuts out those whom it binds, at once.
BEGIN;
SET ROLE regress_owner;
SELECT shown('s');
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
SET ROLE regress_user;
SELECT refusal('TABLE s'), refusal('TABLE mine') LIKE '42501%' AS own_stream, refusal('TABLE of_as_reader') LIKE '42501%' AS by_view;
SET ROLE regress_all;
SELECT refusal('TABLE s'), refusal('TABLE dynamic_tables._change_log') LIKE '55000%' AS log_unreadable;
ROLLBACK;

-- A stream stops working for everyone once its owner may not track the source.
SET ROLE regress_owner;
SELECT disallow_tracking('t', 'regress_user');
RESET ROLE;
SELECT refusal('TABLE mine');
SELECT consumed('s');

SET client_min_messages = warning;
DROP SCHEMA stream_privileges CASCADE;
DROP ROLE regress_owner, regress_user, regress_all;
