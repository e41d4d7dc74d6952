# What the server can do to capture and to a refresh: start without the library,
# invalidate the slot, and run out of disk.
#
# Tags: slow

use strict;
use warnings;

use Test::More;
use Time::HiRes qw(time);

use DynamicTables qw(:all);
use Faults qw(:all);
use PostgreSQL::Test::Utils;
use Refreshes qw(start_capture create_statement);

my $node = start_node('outages', 'dynamic_tables.suspend_after_failures = 0');
start_capture($node);
sql(
	$node, q{
	CREATE TABLE t (id int, body text);
	ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
	CREATE TABLE other (v int);
	CREATE MATERIALIZED VIEW copy WITH (dynamic_tables.target_lag = '10 ms') AS SELECT id, body FROM t;
	CREATE MATERIALIZED VIEW doomed WITH (dynamic_tables.target_lag = '1 hour') AS TABLE other;
	SELECT dynamic_tables.create_stream('s', 't');
	SELECT dynamic_tables.create_stream('doomed_stream', 'other');
	SELECT dynamic_tables.create_task('job', 'SELECT', schedule => '1 hour')});

# Without the library, everything that it offers answers or says what is missing.
my $start = sql($node, q{ALTER SYSTEM SET shared_preload_libraries = 'plpgsql'; SELECT now()});
$node->restart;
my $views = sql($node,
	q{SELECT 'SELECT FROM ' || oid::regclass || ';' FROM pg_class WHERE relnamespace = 'dynamic_tables'::regnamespace AND relkind = 'v'});
my $calls = join '', map { "SELECT FROM dynamic_tables.$_;" } (
	"refresh('copy')", "verify('copy')", "explain('copy')", "suspend('copy')", "resume('copy')", 'refresh_history()',
	"create_dynamic_table('new', 'TABLE t', '1 s')", "stream_has_data('s')", "create_stream('new', 't')",
	"drop_stream('doomed_stream')", "execute_task('job')", 'task_history()', "create_warehouse('new')");
my (undef, undef, $errors) = $node->psql('postgres', "$views $calls TABLE s", on_error_stop => 0);
like($errors, qr/needs a change to shared_preload_libraries/, 'without the library, calls say what is missing');
is(join("\n", grep { /ERROR|FATAL|server closed/ && !/shared_preload_libraries/ } split /\n/, $errors), '', 'and nothing else');

sql(
	$node, q{
	INSERT INTO t VALUES (1);
	DROP MATERIALIZED VIEW doomed;
	DROP VIEW IF EXISTS doomed_stream;
	ALTER SYSTEM RESET shared_preload_libraries});
$node->restart;
becomes_exact($node, 'copy', 'with the library back, a table catches up');
is(actions_since($node, $start), 'INCREMENTAL', 'incrementally');
is(sql($node, 'SELECT id FROM s'), 1, 'and a stream has lost nothing');
becomes($node, q{SELECT relreplident FROM pg_class WHERE relname = 'other'}, 'd', 'what was dropped meanwhile lets go of its source');

# The file of a relation that is still empty becomes a device that is always full.
sub with_full_disk
{
	my ($part, $relation, $body) = @_;
	my $file = $node->data_dir . '/'
	  . sql($node, "SELECT pg_relation_filepath($part) FROM pg_class WHERE oid = '$relation'::regclass");

	$node->stop;
	-z $file or die "$file is not empty";
	unlink $file or die "could not remove $file: $!";
	symlink '/dev/full', $file or die "could not link $file: $!";
	$node->start;
	$body->();

	unlink $file or die "could not remove $file: $!";
	append_to_file($file, '');

	# They have the device open.
	sql($node, q{SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE backend_type ~ 'dynamic_tables (worker|capture)'});
	return;
}

my $insert_wide = q{INSERT INTO t VALUES (2, 'short'), (3, (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 400) AS i))};

SKIP:
{
	skip 'there is no /dev/full', 11 unless -c '/dev/full' && -w '/dev/full';

	$start = sql($node, 'SELECT now()');
	with_full_disk(
		reltoastrelid => 'dynamic_tables._change_log',
		sub {
			my $offset = -s $node->logfile;

			sql($node, $insert_wide);
			$node->wait_for_log(qr/capture ERROR: +could not extend file.*No space left/, $offset);
			is(sql($node, 'SELECT id FROM copy'), 1, 'while the log cannot grow, writers go on and results stand');
		});
	becomes_exact($node, 'copy', 'capture then carries on');
	is(sql($node, 'SELECT count(*) FROM s'), 3, 'and loses nothing');
	is(actions_since($node, $start) =~ s/CANCELLED:.*, //r, 'INCREMENTAL', 'nor costs a rebuild');

	$start = sql($node, q{DELETE FROM t WHERE id > 1; REFRESH MATERIALIZED VIEW copy; VACUUM FULL copy; SELECT now()});
	with_full_disk(
		reltoastrelid => 'copy',
		sub {
			sql($node, $insert_wide);
			becomes($node, q{SELECT DISTINCT state_code FROM dynamic_tables.refresh_history('copy', error_only => true) WHERE state = 'FAILED'},
				'53100', 'a refresh that fills the disk fails');
			like(error_of($node, 'REFRESH MATERIALIZED VIEW copy'), qr/No space left/, 'by hand too');
			is(sql($node, 'SELECT id FROM copy'), 1, 'and leaves none of its rows');
		});
	becomes_exact($node, 'copy', 'with room again, the table catches up');
	is(actions_since($node, $start) =~ s/(?:FAILED|CANCELLED):.*, //r, 'INCREMENTAL', 'incrementally');

	# A new scheduler trims the history at once.
	sql($node, 'ALTER SYSTEM SET dynamic_tables.history_retention = 0');
	$node->restart;
	wait_until($node, q{VACUUM dynamic_tables._history; SELECT pg_relation_size('dynamic_tables._history') = 0});
	sql($node, 'ALTER SYSTEM RESET dynamic_tables.history_retention');
	with_full_disk(
		oid => 'dynamic_tables._history',
		sub {
			my ($offset, $began) = (-s $node->logfile, time);

			sql($node, 'DELETE FROM t WHERE id = 2');
			await('two failures', sub { count_in_log($node, qr/nor record that: .*No space left/, $offset) >= 2 });
			cmp_ok(time - $began, '>=', 1, 'a failure that cannot even be recorded delays the next try');
		});
	becomes_exact($node, 'copy', 'which succeeds once there is room');
}

sql($node, q{ALTER SYSTEM SET temp_file_limit = 0; ALTER SYSTEM SET work_mem = '64kB'; SELECT pg_reload_conf()});
sql($node, 'INSERT INTO anchor_source SELECT generate_series(1, 10000)');
becomes($node, q{SELECT logged_changes FROM dynamic_tables.sources WHERE name = 'anchor_source'},
	10_000, 'temp_file_limit does not stop capture');
sql($node, 'ALTER SYSTEM RESET temp_file_limit; ALTER SYSTEM RESET work_mem; SELECT pg_reload_conf()');

# An open transaction keeps the slot from moving, until the server gives the slot up.
my $holder = open_session($node);
sql($node, q{ALTER SYSTEM SET max_slot_wal_keep_size = 0; SELECT pg_reload_conf()});
my $offset = -s $node->logfile;
session_sql($holder, 'BEGIN; INSERT INTO t VALUES (4)');
await(
	'the invalidation',
	sub {
		sql($node, 'INSERT INTO t VALUES (5); SELECT pg_switch_wal(); CHECKPOINT');
		return count_in_log($node, qr/invalidating (?:obsolete replication )?slot/, $offset);
	});
sql($node, 'ALTER SYSTEM RESET max_slot_wal_keep_size; SELECT pg_reload_conf()');
session_sql($holder, 'COMMIT');
close_session($holder);
$node->wait_for_log(qr/The slot was invalidated/, $offset);
becomes_exact($node, 'copy', 'after its slot is invalidated, a table catches up');
like(sql($node, q{SELECT state_message FROM dynamic_tables.refresh_history('copy') WHERE refresh_action = 'REINITIALIZE'}),
	qr/missing from the log/, 'by a rebuild that says why');
is( sql($node, q{
		SELECT CASE WHEN stale THEN true ELSE (SELECT count(*) FROM s WHERE id > 3) = (SELECT count(*) FROM t WHERE id > 3) END
		FROM dynamic_tables.streams WHERE name = 's'}),
	't', 'and a stream recovers what it missed, or says that it has a gap');
becomes($node, q{INSERT INTO anchor_source VALUES (1); SELECT refresh_action FROM dynamic_tables.refresh('anchor')},
	'INCREMENTAL', 'a new slot takes over');

$node->stop;
done_testing();
