# Changes to sources in the middle of a refresh, while capture stands still or
# while the library is not loaded; and virtual columns, which no change carries.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Refreshes qw(start_capture create_statement refresh);
use Workload qw(create_gate close_gate await_gate open_gate);

my $node = start_node('unseen_changes');

sub shown
{
	my ($stream, $columns) = @_;

	return sql($node, "SELECT concat_ws(' ', metadata\$action, $columns) FROM $stream ORDER BY 1") =~ s/\n/, /gr;
}

sub is_incremental
{
	my ($table, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is(refresh($node, $table)->{outcome} . difference($node, $table), 'INCREMENTAL', $name);
}

sub interrupt_detachment
{
	my ($parent, $partition) = @_;
	my ($keeper, $victim) = (open_session($node), open_session($node));
	my $pid = session_sql($victim, 'SELECT pg_backend_pid()');

	session_sql($keeper, "BEGIN; LOCK ONLY $parent IN ACCESS SHARE MODE");
	session_send($victim, "\\set ON_ERROR_STOP off\nALTER TABLE $parent DETACH PARTITION $partition CONCURRENTLY");
	wait_until($node, 'SELECT bool_or(inhdetachpending) FROM pg_inherits');
	sql($node, "SELECT pg_cancel_backend($pid)");
	session_output($victim);
	close_session($_) for $keeper, $victim;
	return;
}

start_capture($node);
sql(
	$node, q{
	CREATE TABLE events (id int) PARTITION BY LIST (id);
	CREATE TABLE one PARTITION OF events FOR VALUES IN (1);
	CREATE TABLE two PARTITION OF events FOR VALUES IN (2);
	CREATE TABLE three PARTITION OF events FOR VALUES IN (3);
	CREATE TABLE plain (id int);
	CREATE TABLE bystander (id int);
	INSERT INTO events VALUES (1), (2), (3);
	SELECT dynamic_tables.create_stream('of_' || name, name) FROM unnest('{events, plain, bystander}'::text[]) AS name;
	SELECT dynamic_tables.create_stream('added', 'events', append_only => true);}
	  . create_statement('total', 'SELECT sum(id) FROM events')
	  . create_statement('copy', 'TABLE plain'));

# A statement that waited for capture would fail here, and keep writers out meanwhile.
my $capture = sql($node, q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'dynamic_tables capture'});
kill 'STOP', $capture;
my $error = ($node->psql('postgres', q{SET statement_timeout = '20s'; INSERT INTO events VALUES (1); DROP TABLE one}))[2];
kill 'CONT', $capture;
is($error, '', 'a partition is dropped while capture stands still');
is(shown('of_events', 'id') . '; ' . shown('added', 'id'), 'DELETE 1; INSERT 1', 'streams get its last changes');
is_incremental('total', 'as does a dynamic table');

# DETACH CONCURRENTLY waits for a reader between its two transactions.
my ($reader, $detacher) = (open_session($node), open_session($node));
session_sql($reader, 'BEGIN; SELECT count(*) FROM events');
sql($node, 'INSERT INTO events VALUES (2)');
session_send($detacher, 'ALTER TABLE events DETACH PARTITION two CONCURRENTLY');
wait_until($node, 'SELECT bool_or(inhdetachpending) FROM pg_inherits');
is_incremental('total', 'a partition that is half detached is taken out incrementally');
is(shown('of_events', 'id'), 'DELETE 1, INSERT 2', 'a stream keeps it so long');
session_sql($reader, 'COMMIT');
session_output($detacher);
close_session($_) for $reader, $detacher;
is(refresh($node, 'total')->{outcome}, 'NO_DATA', 'the end of that is no news to the table');
is(shown('of_events', 'id'), 'DELETE 1, DELETE 2', 'and the stream shows it');

# Statements on the tables above a partition overlook it once its detachment has been interrupted.
for my $case (
	[ 'ALTER TABLE tree DETACH PARTITION branch', 'DELETE 1, DELETE 2' ],
	[ 'DROP TABLE branch', 'DELETE 1, DELETE 2' ],
	[ 'ALTER TABLE tree RENAME id TO key', 'DELETE 1, INSERT 2' ])
{
	my ($statement, $changes) = @{$case};

	sql(
		$node, q{
		CREATE TABLE tree (id int) PARTITION BY RANGE (id);
		CREATE TABLE branch PARTITION OF tree FOR VALUES FROM (1) TO (3) PARTITION BY LIST (id);
		CREATE TABLE leaf1 PARTITION OF branch FOR VALUES IN (1);
		CREATE TABLE leaf2 PARTITION OF branch FOR VALUES IN (2);
		INSERT INTO tree VALUES (1), (2);
		SELECT dynamic_tables.create_stream('of_tree', 'tree');}
		  . create_statement('leaves', 'TABLE tree')
		  . 'INSERT INTO tree VALUES (1), (2); DELETE FROM leaf1');
	interrupt_detachment('branch', 'leaf1');
	sql($node, $statement);
	is(shown('of_tree', 'id'), $changes, "a stream follows $statement over a half detached partition");
	is_incremental('leaves', 'as does a dynamic table');
	sql($node, 'SET client_min_messages = warning; DROP TABLE IF EXISTS tree, branch CASCADE');
}

# FINALIZE waits for older snapshots with the partition locked.  Whoever has one and reads the partition gives way.
for my $reading (q{SELECT FROM dynamic_tables.refresh('halved')}, 'TABLE of_halves')
{
	my ($reader, $detacher) = (open_session($node), open_session($node));

	sql(
		$node, q{
		CREATE TABLE halves (id int) PARTITION BY LIST (id);
		CREATE TABLE half PARTITION OF halves FOR VALUES IN (1);
		SELECT dynamic_tables.create_stream('of_halves', 'halves');}
		  . create_statement('halved', 'TABLE halves'));
	interrupt_detachment('halves', 'half');
	session_sql($reader, q{BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL deadlock_timeout = '1h'; SELECT});
	session_send($detacher, q{SET deadlock_timeout = '20s'; ALTER TABLE halves DETACH PARTITION half FINALIZE});
	wait_until($node, q{SELECT count(*) > 0 FROM pg_locks WHERE locktype = 'virtualxid' AND NOT granted});
	like(session_sql($reader, "\\set ON_ERROR_STOP off\n$reading; ROLLBACK"), qr/deadlock detected/, "$reading gives way");
	is(session_output($detacher), '', 'and FINALIZE succeeds');
	close_session($_) for $reader, $detacher;
	sql($node, 'SET client_min_messages = warning; DROP TABLE halves, half CASCADE');
}

# ATTACH PARTITION does not wait for a refresh.
create_gate($node);
sql($node, create_statement('gated', 'SELECT a.id FROM events AS a JOIN events AS b ON b.id >= a.id WHERE gate(a.id)'));
for my $case ([ 4, 0, qr/\AINCREMENTAL\|\z/ ], [ 5, 1, qr/\AFULL\|.*gained or lost a partition/ ])
{
	my ($id, $rows, $outcome) = @{$case};
	my ($gate, $refresher) = (close_gate($node), open_session($node));

	sql($node, "INSERT INTO events VALUES (3); CREATE TABLE late$id AS SELECT $id AS id FROM generate_series(1, $rows)");
	session_send($refresher, q{SELECT refresh_action, state_message FROM dynamic_tables.refresh('gated')});
	await_gate($node);
	sql($node, "ALTER TABLE events ATTACH PARTITION late$id FOR VALUES IN ($id)");
	open_gate($gate);
	like(session_output($refresher), $outcome, "a partition with $rows rows is attached during a refresh");
	close_session($refresher);
	sql($node, "INSERT INTO events VALUES ($id)");
	is(sql($node, q{SELECT count(*) FROM dynamic_tables.verify('gated')}), 0, 'and the next takes it in');
}

# The first table of a pipeline is done when the rows are attached, and the second has yet to read them.
sql($node,
		create_statement('counted', 'SELECT count(*) FROM events')
	  . create_statement('waiting', 'SELECT count FROM counted WHERE gate(count)')
	  . create_statement('surplus', 'SELECT (SELECT count(*) FROM events) - count AS n FROM waiting'));
for my $case ([ 7, 'refresh()', q{SELECT FROM dynamic_tables.refresh('surplus')} ],
	[ 8, 'the scheduler', q{SELECT FROM dynamic_tables.alter_dynamic_table('surplus', target_lag => '100 ms')} ])
{
	my ($id, $refresher, $statement) = @{$case};
	my ($gate, $session) = (close_gate($node), open_session($node));

	# The TRUNCATE makes the tables recompute.
	sql($node, "INSERT INTO events VALUES (3), (3); CREATE TABLE late$id AS SELECT $id AS id; TRUNCATE late4");
	session_send($session, $statement);
	await_gate($node);
	sql($node, "ALTER TABLE events ATTACH PARTITION late$id FOR VALUES IN ($id)");
	my $version = sql($node, 'SELECT xmin FROM surplus');
	open_gate($gate);
	session_output($session);
	close_session($session);
	becomes_exact($node, 'waiting', "$refresher refreshes the pipeline");
	becomes_exact($node, 'counted', 'with the attached rows');
	is(sql($node, 'SELECT n FROM surplus'), 0, 'in all of its tables');
	is(sql($node, 'SELECT xmin FROM surplus'), $version, 'at every commit') if $refresher eq 'the scheduler';
}
sql($node, 'SET client_min_messages = warning; DROP MATERIALIZED VIEW counted CASCADE');

# Rows that come between the refresh and the comparison are no fault of the table.
sql($node,
		'CREATE TABLE late6 AS SELECT 6 AS id; CREATE TABLE sieved (id int);'
	  . create_statement('nothing', 'SELECT id FROM sieved WHERE NOT gate(id)')
	  . create_statement('united', 'TABLE events UNION ALL TABLE nothing')
	  . 'INSERT INTO sieved VALUES (1)');
my ($closed, $verifier) = (close_gate($node), open_session($node));
session_send($verifier, qq{\\set ON_ERROR_STOP off\nSELECT * FROM dynamic_tables.verify('united')});
await_gate($node);
sql($node, 'ALTER TABLE events ATTACH PARTITION late6 FOR VALUES IN (6)');
open_gate($closed);
like(session_output($verifier), qr/ERROR: .*gained or lost a partition/, 'verify() does not report them as missing');
close_session($verifier);

SKIP:
{
	skip 'virtual generated columns came with PostgreSQL 18', 8
	  if sql($node, q{SELECT current_setting('server_version_num')::int < 180000}) eq 't';

	sql(
		$node, q{
		CREATE TABLE items (gone int, label text GENERATED ALWAYS AS (coalesce('#' || id, 'none')), id int,
			share int GENERATED ALWAYS AS (12 / id)) PARTITION BY RANGE (id);
		ALTER TABLE items DROP gone;
		CREATE TABLE few PARTITION OF items FOR VALUES FROM (0) TO (5);
		INSERT INTO items (id) VALUES (1), (2);
		CREATE VIEW labels AS SELECT label FROM items WHERE id > 0;
		SELECT dynamic_tables.create_stream('of_items', 'items'), dynamic_tables.create_stream('of_labels', 'labels'),
			dynamic_tables.create_stream('first_items', 'items', show_initial_rows => true);}
		  . create_statement('shares', 'SELECT share, count(*) FROM items GROUP BY share')
		  . create_statement('joined', 'SELECT n, label, i::text FROM generate_series(1, 6) AS n LEFT JOIN items AS i ON id = n')
		  . q{
		INSERT INTO items (id) VALUES (0);
		UPDATE items SET id = id + 3 WHERE id < 2;
		CREATE TABLE many (LIKE items INCLUDING GENERATED);
		INSERT INTO many (id) VALUES (6);
		ALTER TABLE items ATTACH PARTITION many FOR VALUES FROM (5) TO (10)});
	is_incremental('shares', 'a virtual column is a key of groups');
	is_incremental('joined', 'and NULL where its row is');
	is(shown('of_items', 'label, share'), 'DELETE #1 12, INSERT #3 4, INSERT #4 3, INSERT #6 2',
		'a stream computes it, but not for a row that came and went');
	is(shown('of_labels', 'label'), 'DELETE #1, INSERT #3, INSERT #4, INSERT #6', 'as does one on a view');
	sql($node, 'CREATE TABLE sink AS TABLE of_items; DROP TABLE many');
	is(shown('of_items', 'label, share'), 'DELETE #6 2', 'and for a dropped partition');
	is(shown('first_items', 'label, share'), 'INSERT #1 12, INSERT #2 6', 'and for initial rows');

	sql($node, 'DROP VIEW of_items, first_items; ALTER TABLE items ALTER share SET EXPRESSION AS (24 / id)');
	like(refresh($node, 'shares')->{outcome} . difference($node, 'shares'), qr/REINITIALIZE.*changed\z/,
		'a new expression rebuilds the table');
}

sql(
	$node, q{
	CREATE ROLE application;
	CREATE TABLE owned (id int);
	ALTER TABLE owned OWNER TO application;
	CREATE TABLE emptied (id int);
	SELECT dynamic_tables.create_stream('of_emptied', 'emptied');
	TRUNCATE emptied;
	INSERT INTO emptied VALUES (1)});
is(sql($node, q{SELECT stale FROM dynamic_tables.streams WHERE name = 'of_emptied'}), 'f', 'a truncation that is seen does no harm');
sql($node, "ALTER SYSTEM SET shared_preload_libraries = 'plpgsql'");
$node->restart;
sql(
	$node, q{
	ALTER TABLE plain SET UNLOGGED;
	INSERT INTO plain VALUES (1);
	ALTER TABLE plain SET LOGGED;
	ALTER TABLE events DETACH PARTITION three;
	INSERT INTO bystander VALUES (1);
	VACUUM FULL bystander;
	TRUNCATE emptied;
	SET ROLE application;
	ALTER TABLE owned ALTER id TYPE bigint;
	RESET ROLE;
	ALTER SYSTEM RESET shared_preload_libraries});
$node->restart;
like(($node->psql('postgres', 'TABLE of_plain'))[2], qr/stale: "plain" was rewritten while the library was not loaded/,
	'a stream knows that its table was unlogged without the library');
like(($node->psql('postgres', 'TABLE of_events'))[2], qr/stale: changes of "three" are missing/, 'or lost a partition');
like(($node->psql('postgres', 'TABLE of_emptied'))[2], qr/stale: changes of "emptied" are missing/,
	'or was truncated, even after a truncation that it saw');
is(sql($node, q{SELECT count(*) FROM dynamic_tables.streams WHERE stale AND name IN ('of_events', 'of_emptied')}),
	2, 'which the view says too');
is(shown('of_bystander', 'id'), 'INSERT 1', 'another goes on');
like(refresh($node, $_)->{outcome} . difference($node, $_), qr/REINITIALIZE.*(rewritten|child)\z/, "$_ is rebuilt")
  for qw(copy total);

$node->stop;
done_testing();
