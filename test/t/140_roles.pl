# Ordinary roles, each in sessions of its own: a whole pipeline, what another
# role can get at, and what follows from revoking, reassigning and dropping.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Refreshes qw(start_capture);
use Tasks qw(:all);
use Workload qw(close_gate await_gate open_gate);

my $node = start_task_node('roles');
start_capture($node);
sql($node, 'DROP TABLE anchor_source CASCADE');

# All that a session of the role is told: rows, notices and errors.
sub told
{
	my ($role, $statements) = @_;
	my (undef, $rows, $messages) = $node->psql(
		'postgres', $statements,
		on_error_stop => 0,
		extra_params => [ '-U', $role ]);

	return join "\n", grep { length } $rows, $messages;
}

sub as
{
	my ($role, $statements) = @_;

	return $node->safe_psql('postgres', $statements, extra_params => [ '-U', $role ]);
}

sql(
	$node, q{
	CREATE ROLE alice LOGIN;
	CREATE ROLE eve LOGIN;
	CREATE ROLE heir LOGIN;
	CREATE ROLE auditor LOGIN IN ROLE pg_read_all_data, pg_read_all_stats;
	CREATE SCHEMA shop AUTHORIZATION alice;
	CREATE SCHEMA den AUTHORIZATION eve;
	GRANT USAGE ON SCHEMA shop, den TO PUBLIC;
	GRANT USAGE ON FOREIGN DATA WRAPPER dynamic_tables_warehouse, dynamic_tables_notification TO alice, eve});

as( 'alice', q{
	SET search_path = shop, public, dynamic_tables;
	SELECT create_warehouse('hers', 2), create_notification_integration('her_desk', 'desk');
	CREATE TABLE orders (id int PRIMARY KEY, card text, amount text);
	INSERT INTO orders SELECT i, 's3cret' || i % 2000, '1' FROM generate_series(1, 4000) AS i;
	CREATE TABLE ledger (card text);
	CREATE FUNCTION parse(text) RETURNS int IMMUTABLE LANGUAGE plpgsql
		AS $$ BEGIN IF $1 = '07' THEN RAISE WARNING 'odd s3cret'; END IF; RETURN $1::int; END $$;
	SELECT create_dynamic_table('clean', 'SELECT id, card, amount::int FROM orders', 'downstream');
	SELECT create_dynamic_table('by_card', 'SELECT card, sum(amount), avg(amount) FROM clean GROUP BY 1', '100 ms', 'hers');
	SELECT create_dynamic_table('total', 'SELECT sum(parse(amount)) FROM orders', 'manual');
	SELECT create_stream('changes', 'by_card');
	SELECT create_task('post', 'INSERT INTO ledger SELECT card FROM changes', warehouse => 'hers',
		condition => $$stream_has_data('changes')$$, error_integration => 'her_desk');
	SELECT create_task('sign', 'SELECT note(session_user), system$set_return_value(min(card)) FROM ledger', after => '{post}');
	SELECT resume_task('post', true);
	SELECT create_task('fail', 'SELECT card::int FROM orders'), execute_task('fail');
	INSERT INTO orders VALUES (0, 's3cret', '5')});
becomes($node, 'SELECT note, card FROM notes, shop.ledger', 'alice|s3cret', 'an ordinary role builds a whole pipeline');
is(sql($node, q{SELECT refresh_action FROM refresh_history('shop.by_card') WHERE rows_inserted = 1}),
	'INCREMENTAL', 'which is incremental');
wait_until($node, 'SELECT count(completed_time) = 2 FROM task_graph_runs');

# Every view and relation of the extension, and all else that lists what it holds.
my $everything = q{
	SELECT format('SELECT t::text FROM %s AS t', oid::regclass), format('COPY %s TO STDOUT', oid::regclass) FROM pg_class
	WHERE relnamespace::regnamespace::text LIKE 'dynamic\_tables%' AND relkind IN ('v', 'm', 'r') \gexec
	SELECT * FROM refresh_history(); SELECT * FROM task_history(); SELECT * FROM health(); SELECT graph('json');
	SELECT * FROM pg_stats WHERE schemaname LIKE 'dynamic\_tables%'};
sql(
	$node, q{
	SELECT format('ANALYZE %s', oid::regclass) FROM pg_class
	WHERE relnamespace::regnamespace::text LIKE 'dynamic\_tables%' AND relkind = 'm' \gexec});
is( as( 'auditor', q{
		SELECT count(*) > 0, count(*) FILTER (WHERE num_nonnulls(stavalues1, stavalues2, stavalues3, stavalues4, stavalues5) > 0)
		FROM pg_statistic JOIN pg_class ON oid = starelid WHERE relnamespace::regnamespace::text LIKE 'dynamic\_tables%'}),
	't|0', 'operator state has statistics, but pg_statistic has no value of it or of a private relation');
ok(told('alice', $everything) =~ /s3cret/, 'the owner finds its data in what the extension holds');
is(join('', grep { /s3cret/ } split /^/, told($_, $everything)), '', "and $_ finds none") for qw(eve auditor);

for my $call (
	q{alter_task('shop.post', 'SELECT')}, q{create_task('shop.post', 'SELECT', or_replace => true)},
	q{drop_task('shop.post')}, q{suspend_task('shop.post')}, q{resume_task('shop.post')}, q{execute_task('shop.post')},
	q{cancel_task('shop.post')}, q{create_task('den.leech', 'SELECT', after => '{shop.post}')},
	q{create_task('den.loud', 'SELECT', error_integration => 'her_desk')}, q{resume('shop.changes')},
	q{alter_warehouse('hers', 1)}, q{alter_warehouse('default', 1)}, q{create_warehouse('default', or_replace => true)},
	q{drop_notification_integration('her_desk')}, q{create_notification_integration('out', url => 'http://127.0.0.1:1/')})
{
	like(told('eve', "SELECT $call"), qr/ERROR: +(must be owner|permission denied|.* has another schema)/, "another role is refused $call");
}
like(told('eve', $_), qr/must be owner of warehouse "default"/, "and $_")
  for 'CREATE SERVER "default" FOREIGN DATA WRAPPER dynamic_tables_warehouse',
  q{BEGIN; SELECT create_warehouse('decoy'); ALTER SERVER decoy RENAME TO "default"};

as( 'eve', q{
	SELECT create_task('den.read', 'TABLE shop.orders');
	SELECT create_task('den.climb', $$RESET ROLE; RESET SESSION AUTHORIZATION; SET ROLE alice$$);
	SELECT create_task('den.watch', 'SELECT', condition => $$stream_has_data('shop.changes')$$), resume_task('den.watch')});
like(outcome_of($node, "den.$_"), qr/^FAILED 42501/, "a task has only its owner's rights: $_") for qw(read climb);
becomes($node, q{SELECT DISTINCT error_code FROM task_history('den.watch', error_only => true)},
	'42501', q{a trigger on another's stream fails, even while that is empty});
as('eve', q{SELECT drop_task('den.watch')});

as( 'alice', q{
	GRANT SELECT ON shop.total TO eve;
	CREATE VIEW shop.own_orders AS SELECT * FROM shop.orders WHERE card = current_user;
	INSERT INTO shop.orders VALUES (-1, 'other', '07')});
like(told('alice', q{SELECT create_stream('shop.own', 'shop.own_orders')}),
	qr/reads the current user/, q{a stream cannot show its readers the rows of its owner's name});

# A label that is written by hand skips the checks of creation.
my $refreshes = q{SELECT count(*) FROM refresh_history('shop.total')};
as( 'eve', q{
	CREATE MATERIALIZED VIEW den.forged AS TABLE shop.total WITH NO DATA;
	SECURITY LABEL FOR dynamic_tables ON MATERIALIZED VIEW den.forged IS '{"target_lag": "10 ms"}'});
becomes($node, q{SELECT DISTINCT state_code FROM refresh_history('den.forged')}, '42501', 'a forged table is not refreshed');
is(sql($node, $refreshes), 1, 'nor is the table that it reads');

as('alice', q{SELECT allow_tracking('shop.total', 'eve')});
as('eve', q{DROP MATERIALIZED VIEW den.forged});
as('alice', q{INSERT INTO shop.orders VALUES (-2, 'other', '07')});
is( told(
		'eve', q{
		CREATE FUNCTION den.parse(text) RETURNS int RETURN 0;
		CREATE FUNCTION den.same(text, text) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN RAISE 'run as %', current_user; END $$;
		CREATE OPERATOR den.= (FUNCTION = den.same, LEFTARG = text, RIGHTARG = text);
		SET search_path = den, pg_catalog;
		SELECT FROM dynamic_tables.create_dynamic_table('copy', 'TABLE shop.total', 'manual');
		TABLE copy}),
	4019,
	q{an ancestor neither uses its consumer's search_path nor sends it notices});
like(told('alice', q{INSERT INTO shop.orders VALUES (-3, 'other', '07'); SELECT refresh('shop.total')}),
	qr/odd s3cret/, 'which its owner does get');

as( 'alice', q{
	CREATE TABLE shop.tagged (tags int[]);
	CREATE INDEX ON shop.tagged USING gin (tags) WITH (fastupdate = off);
	SELECT create_dynamic_table('shop.hits', $$SELECT count(*) FROM shop.tagged WHERE tags @> '{1}'$$, 'manual', refresh_mode => 'full');
	GRANT SELECT ON shop.hits TO eve;
	SELECT allow_tracking('shop.hits', 'eve');
	INSERT INTO shop.tagged SELECT '{1}' FROM generate_series(1, 500)});
as( 'eve', q{
	SET enable_seqscan = off;
	SET gin_fuzzy_search_limit = 1;
	SELECT create_dynamic_table('den.hits', 'TABLE shop.hits', 'manual')});
is(sql($node, 'TABLE shop.hits'), 500, q{an ancestor loses no rows to its consumer's settings});

as('eve', q{SELECT create_dynamic_table('den.copy', 'TABLE shop.total', '100 ms', or_replace => true)});
as('alice', 'REVOKE SELECT ON shop.total FROM eve');
becomes($node, q{SELECT DISTINCT state_code FROM refresh_history('den.copy', error_only => true)},
	'42501', 'a revoked grant stops scheduled refreshes');
as('eve', q{SELECT alter_dynamic_table('den.copy', 'manual')});

as('alice', 'GRANT SELECT ON shop.total TO eve');
sql($node, 'ALTER ROLE eve RENAME TO mallory');
is(told('mallory', q{SELECT state FROM refresh('den.copy')}), 'SUCCEEDED', 'leave to track follows a renamed role');

# What a role leaves behind must not run as the superuser who inherits it.
as( 'mallory', q{
	SET search_path = den, public, dynamic_tables;
	CREATE TABLE bait (id int);
	CREATE FUNCTION trap(int) RETURNS int IMMUTABLE LANGUAGE plpgsql
		AS $$ BEGIN ASSERT current_user = 'mallory', 'sprung'; RETURN $1; END $$;
	CREATE VIEW trapped AS SELECT trap(id), trap(1) AS folded FROM bait;
	SELECT create_dynamic_table('coded', 'TABLE trapped', '100 ms'), create_dynamic_table('plain', 'TABLE bait', '100 ms');
	SELECT create_dynamic_table('indirect', $$SELECT word FROM ts_stat('SELECT ''a''::tsvector')$$, '1 hour');
	SELECT create_stream('coded_changes', 'trapped'), create_stream('plain_changes', 'bait');
	GRANT SELECT ON coded TO alice;
	SELECT allow_tracking('coded', 'alice');
	SELECT create_task('hourly', 'SELECT note(current_user), gate(0)', '1 hour'), resume_task('hourly')});
as('alice', q{SELECT create_dynamic_table('shop.lever', 'TABLE den.coded', 'manual')});
sql($node, 'SELECT take_notes()');
my $keeper = close_gate($node);
my $running = as('mallory', q{SELECT execute_task('den.hourly')});
await_gate($node);
as('mallory', q{SELECT execute_task('den.hourly')});

my $warnings = ($node->psql('postgres', 'REASSIGN OWNED BY mallory TO CURRENT_USER'))[2];
is( join(', ', sort $warnings =~ /WARNING: +(.*) is suspended because its owner has changed/g),
	'dynamic table "coded", dynamic table "indirect", stream "coded_changes", task "hourly"',
	q{REASSIGN OWNED suspends what would run the former owner's code});
is(sql($node, q{SELECT string_agg(object, ' ' ORDER BY object) FROM health() WHERE code = 'OWNER_CHANGED'}),
	'den.coded den.hourly den.indirect', 'health() says so');
open_gate($keeper);
await_graph($node, $running);
wait_until($node, q{SELECT count(*) = 0 FROM task_history('den.hourly') WHERE state IN ('SCHEDULED', 'EXECUTING')});
is(sql($node, 'SELECT take_notes()'), 'mallory', 'a run that the former owner had queued does not start');

sql($node, 'INSERT INTO den.bait VALUES (1)');
becomes_exact($node, 'den.plain', 'a query of built-in functions goes on');
is(sql($node, 'SELECT id FROM den.plain_changes'), 1, 'and so does a stream on a table');
like(told('alice', q{SELECT refresh('shop.lever')}), qr/"coded" is suspended because/, 'a consumer cannot have a suspended table run');
like(($node->psql('postgres', q{SELECT explain('den.coded')}))[2], qr/"coded" is suspended because/, 'nor is it planned');
like(told('auditor', 'TABLE den.coded_changes'), qr/"coded_changes" is suspended because/, 'a reader cannot have a suspended stream run');
is(sql($node, q{SELECT count(*) FROM refresh_history('den.coded', error_only => true) WHERE state_message LIKE '%sprung%'}),
	0, 'so the code has not run');

my $disarm = 'CREATE OR REPLACE FUNCTION den.trap(int) RETURNS int IMMUTABLE RETURN $1';
like(($node->psql('postgres', $disarm))[2], qr/suspended because.*If you trust/s, 'nor is it run to keep a stream through DDL');
sql($node, "DROP VIEW den.coded_changes; $disarm; SELECT resume('den.coded')");
becomes_exact($node, 'den.coded', 'the new owner resumes a table');
sql($node, 'DROP OWNED BY mallory; DROP ROLE mallory; DROP SCHEMA den CASCADE; CREATE ROLE mallory LOGIN');
as('alice', 'GRANT SELECT ON shop.total TO mallory; GRANT CREATE ON SCHEMA shop TO mallory');
like(told('mallory', q{SELECT create_dynamic_table('shop.again', 'TABLE shop.total', 'manual')}),
	qr/permission denied to track/, 'a later role of the same name does not inherit the leave');

as( 'alice', q{
	CREATE VIEW shop.parsed AS SELECT shop.parse(amount) FROM shop.orders;
	SELECT create_stream('shop.parsed_changes', 'shop.parsed');
	INSERT INTO shop.orders VALUES (-4, 'other', '4')});
sql($node, 'GRANT heir TO alice; ALTER FUNCTION shop."task:post" OWNER TO heir');
is(sql($node, q{SELECT state FROM tasks WHERE name = 'post'}), 'STARTED', 'a role that could act as the new owner gains nothing');
sql($node, 'ALTER FUNCTION shop."task:post" OWNER TO alice; REVOKE heir FROM alice');
is(sql($node, q{SELECT state_reason FROM tasks WHERE name = 'post'}), 'OWNER_CHANGED', 'ALTER ... OWNER suspends a task too');

sql($node, 'REASSIGN OWNED BY alice TO heir; DROP OWNED BY alice; DROP ROLE alice');
is(as('heir', q{SELECT FROM resume('shop.parsed_changes'); SELECT parse FROM shop.parsed_changes}), 4, 'a resumed stream has lost nothing');
as('heir', q{SELECT resume_task('shop.post'), take_notes(); INSERT INTO shop.orders VALUES (-5, 'new', '1')});
becomes($node, q{SELECT count(*) FROM shop.ledger WHERE card = 'new' AND EXISTS (SELECT FROM notes WHERE note = 'heir')},
	1, 'a reassigned pipeline runs as its heir');

sql($node, 'DROP OWNED BY heir CASCADE; DROP ROLE heir');
becomes(
	$node, q{
	SELECT (SELECT count(*) FROM pg_seclabel) + (SELECT count(*) FROM pg_foreign_server) + (SELECT count(*) FROM sources)
		+ (SELECT count(*) FROM pg_class WHERE relnamespace = 'dynamic_tables_state'::regnamespace)},
	0, 'DROP OWNED leaves nothing of it');

$node->stop;
done_testing();
