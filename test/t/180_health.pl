# Each finding of health(): cause it, see it, follow its hint, and see it go.
# BACKLOG_DROPPED is in 110_log_bound.pl, and MODEL_ERRORS in 191_model_tables.pl.
#
# Tags: slow

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Refreshes qw(start_capture);
use Tasks qw(:all);
use Workload qw(:all);

my $node = start_task_node(
	'health', 'max_worker_processes = 12', 'dynamic_tables.max_workers = 4',
	'dynamic_tables.suspend_after_failures = 0', 'min_wal_size = 32MB', 'max_wal_size = 32MB');
start_capture($node);
my $session = open_session($node);
my $health = 'health()';

# Wait for a finding, check what it says, and return its hint.
sub finds
{
	my ($code, $object, $expected) = @_;
	my $query = "SELECT severity || ': ' || message, hint FROM $health WHERE code = '$code' AND object LIKE '$object'";
	my $row = '';
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	DynamicTables::poll(sub { ($row = session_sql($session, $query)) =~ $expected ? 'seen' : '' }, 'seen');
	like($row, $expected, "$code is found for $object");
	return $row =~ s/\A[^|]*[|]//r;
}

# Run the statement with which a hint ends.
sub follow
{
	my ($hint) = @_;
	my ($statement) = $hint =~ /Run (.*;)\z/s or die "this hint has no statement: $hint";

	return session_sql($session, $statement);
}

sub is_healthy
{
	my ($name, $meanwhile) = @_;
	my $query = ($meanwhile // '') . "; SELECT object, message FROM $health";
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is(DynamicTables::poll(sub { session_sql($session, $query) }, ''), '', $name);
}

sub restart
{
	close_session($session);
	$node->restart;
	$session = open_session($node);
	return;
}

session_sql(
	$session, q{
	SET client_min_messages = warning;
	CREATE TABLE items (id int PRIMARY KEY, kind int);
	INSERT INTO items SELECT i, i % 100 + 1 FROM generate_series(1, 2000) AS i;
	CREATE TABLE kinds (kind int PRIMARY KEY, label text);
	SELECT create_dynamic_table('"It''s"', 'SELECT id, 1000 / kind AS share FROM items', 'downstream')});

my $hint = finds('NO_CONSUMER', q{public."It''s"}, qr/^WARNING: .*DOWNSTREAM.*never refreshed/);
follow($hint);
is_healthy('a lag of its own mends that');
session_sql(
	$session, q{
	SELECT create_dynamic_table('total', 'SELECT sum(share) FROM "It''s"', '2 s');
	SELECT alter_dynamic_table('"It''s"', 'downstream')});
is_healthy('so does a consumer');

session_sql($session, q{SELECT suspend('"It''s"')});
finds('SUSPENDED', q{public."It''s"}, qr/^WARNING: it is suspended/);
follow(finds('UPSTREAM_SUSPENDED', 'public.total', qr/along with upstream table public."It's"/));
is_healthy('resuming the upstream table mends both');

session_sql($session, 'INSERT INTO items VALUES (0, 0)');
$hint = finds('REFRESH_FAILING', q{public."It''s"}, qr/^ERROR: its refresh fails: division by zero/);
finds('UPSTREAM_FAILING', 'public.total', qr/^WARNING: .*the refresh of "It's" failed/);

sql($node, q{CREATE ROLE stranger; CREATE ROLE reader; GRANT SELECT ON "It's" TO reader});
is(sql($node, q{SET ROLE stranger; SELECT count(*) FROM health() WHERE node_id IS NOT NULL}), 0, 'a stranger sees neither');
is( sql($node, 'SET ROLE reader; SELECT object, message FROM health() WHERE node_id IS NOT NULL'),
	q{public."It's"|its refresh fails with SQLSTATE 22012; its owner can see the message},
	'a reader sees that it fails, but not the message');

session_sql($session, 'DELETE FROM items WHERE id = 0');
follow($hint);
is_healthy('mending the data mends both');

sql($node, 'ALTER SYSTEM SET dynamic_tables.suspend_after_failures = 1; SELECT pg_reload_conf()');
session_sql($session, q{SELECT alter_dynamic_table('total', '100 ms'); INSERT INTO items VALUES (0, 0)});
$hint = finds('SUSPENDED_BY_ERRORS', q{public."It''s"}, qr/^ERROR: .*kept failing: division by zero/);
session_sql($session, 'DELETE FROM items WHERE id = 0');
follow($hint);
is_healthy('a table that was suspended for its errors resumes');

session_sql(
	$session, q{
	SELECT add_expectation('"It''s"', '"At Least"', 'share >= 10');
	INSERT INTO items VALUES (0, 1000)});
is(follow(finds('EXPECTATION_VIOLATED', q{public."It''s"}, qr/"At Least" is violated by 1 row[|]/)), '0|1', 'the hint finds the row');
session_sql($session, 'DELETE FROM items WHERE id = 0');
is_healthy('and without it the expectation is met');

session_sql(
	$session, q{
	CREATE FUNCTION fine(int) RETURNS boolean IMMUTABLE RETURN true;
	SELECT add_expectation('"It''s"', 'orphan', 'fine(id)');
	DROP FUNCTION fine;
	DELETE FROM items WHERE id = 1});
follow(finds('EXPECTATION_BROKEN', q{public."It''s"}, qr/orphan cannot be checked: function .* does not exist/));
is_healthy('a broken expectation is dropped');

$health = q{health(unread_after => '500 ms')};
$hint = finds('UNREAD', 'public.total', qr/^INFO: .*nobody has read it/);
is(session_sql($session, "SELECT count(*) FROM $health WHERE code = 'UNREAD'"), 1, 'a table with a consumer counts as read');
is_healthy('a read ends that', 'DO $$ BEGIN PERFORM FROM total; END $$');
follow(finds('UNREAD', 'public.total', qr/nobody/));
is_healthy('and so does the hint');
$health = 'health()';

session_sql(
	$session, q{
	DROP MATERIALIZED VIEW total, "It's";
	SELECT create_dynamic_table('sampled', 'SELECT id FROM items WHERE random() < 2', 'manual');
	SELECT create_dynamic_table('labelled', 'SELECT id, label FROM items JOIN kinds USING (kind)', 'manual');
	SELECT create_dynamic_table('paired', 'SELECT a.kind FROM kinds AS a JOIN kinds AS b USING (label)', 'manual')});
follow(finds('FULL_REFRESH', 'public.sampled', qr/FULL, because the query calls the volatile function random/));
follow(finds('MISSING_INDEX', 'public.labelled', qr/all of public.items.*CREATE INDEX ON public.items \(kind\);/));
is_healthy('full refreshes are declared and the index is made; a tiny table needs none');

# The function comes to fail on a row that only the incremental way looks at again.
# It puts its table's name together, so the table's change causes no rebuild.
session_sql(
	$session, q{
	CREATE TABLE level (v int); INSERT INTO level VALUES (2);
	CREATE TABLE floor (v int); INSERT INTO floor VALUES (1);
	CREATE FUNCTION gap(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
		DECLARE bottom int;
		BEGIN EXECUTE 'SELECT v FROM fl' || 'oor' INTO bottom; RETURN 10 / ($1 - bottom); END $$;
	SELECT create_dynamic_table('gaps', 'SELECT gap(v) FROM level', 'manual');
	UPDATE level SET v = 3; UPDATE floor SET v = 2;
	SELECT refresh('gaps')});
follow(finds('FELL_BACK', 'public.gaps', qr/was FULL: recomputed after an error: division by zero/));
is_healthy('the next refresh is ordinary');

session_sql(
	$session, q{
	SELECT create_pipe('feed', 'kinds');
	SELECT append_rows('feed', 'c', epoch, '[{"kind": 1}, {"kind": "two"}]') FROM open_channel('feed', 'c')});
$hint = finds('DEAD_LETTERS', 'public.feed', qr/^WARNING: the pipe has 1 dead letter waiting/);
session_sql($session, q{UPDATE dead_letters SET row_text = '{"kind": 2}'});
follow($hint);
is_healthy('a corrected dead letter is replayed');

session_sql(
	$session, q{
	CREATE TABLE events (id int);
	SELECT create_task('first', 'SELECT 1', '1 day', suspend_after_failures => 2);
	SELECT create_task('second', 'SELECT 1 / count(*) FROM events', after => '{first}');
	SELECT resume_task('first', true); SELECT execute_task('first')});
$hint = finds('TASK_FAILING', 'public.second', qr/^ERROR: its last run failed: division by zero/);
session_sql($session, 'INSERT INTO events VALUES (1)');
follow($hint);
is_healthy('the task succeeds when its graph is run again');
session_sql(
	$session, q{
	SELECT create_task('brittle', 'INSERT INTO absent VALUES (1)', '1 s', suspend_after_failures => 1);
	SELECT resume_task('brittle')});
$hint = finds('TASK_SUSPENDED', 'public.brittle', qr/kept failing: relation "absent" does not exist/);
session_sql($session, 'CREATE TABLE absent (id int)');
follow($hint);
is_healthy('a task that was suspended for its errors resumes');

session_sql(
	$session, q{
	SELECT drop_task('brittle');
	SELECT create_stream('lost', 'events', retention => '1 s');
	INSERT INTO events VALUES (2)});
follow(finds('STREAM_STALE', 'public.lost', qr/^ERROR: the stream is stale/));
is_healthy('a stale stream is made anew');

# A slow machine can miss the last third of the retention, and then tries a longer one.
for (my $seconds = 2;; $seconds *= 3)
{
	my $about = q{FROM health() WHERE object = 'public.lost'};

	session_sql($session, "SELECT create_stream('lost', 'events', retention => '$seconds s', or_replace => true); INSERT INTO events VALUES (3)");
	my $row;
	DynamicTables::poll(sub { ($row = session_sql($session, "SELECT code, message, hint $about")) ne '' }, 1);
	my ($consume) = $row =~ /^STREAM_EXPIRING[|]the stream becomes stale in .*, with 1 pending change[|].* such as (.*)[.]\z/;
	my $consumed = defined $consume
	  && $node->psql('postgres', "CREATE TEMP TABLE target (LIKE lost); $consume", stderr => \my $ignored) == 0;
	next if !$consumed && $seconds < 50;
	ok($consumed, 'STREAM_EXPIRING is found, and the stream can still be consumed') or diag($row);
	last;
}
is_healthy('a consumed stream is well');

session_sql(
	$session, q{
	SELECT drop_stream('lost');
	CREATE TABLE source (id int);
	CREATE TABLE other (id int);
	SELECT create_warehouse('tiny');
	SELECT create_task('hog', 'SELECT gate(0)', warehouse => 'tiny');
	SELECT create_dynamic_table('waiting', 'TABLE source', '1.5 s', 'tiny');
	SELECT create_dynamic_table('slow', 'SELECT id FROM source WHERE gate(id)', '1.5 s');
	CREATE VIEW other_view AS TABLE other;
	SELECT create_stream('on_table', 'other'), create_stream('on_view', 'other_view'), create_pipe('into_other', 'other');
	SELECT create_dynamic_table('locked', 'TABLE other', '1.5 s')});
my $keeper = close_gate($node);
session_sql($session, q{SELECT execute_task('hog')});
await_gate($node);
my $locker = open_session($node);
my $locker_pid = session_sql($locker, 'INSERT INTO source VALUES (0); INSERT INTO other VALUES (0); BEGIN; LOCK other; SELECT pg_backend_pid()');

finds('LAG_MISSED', 'public.waiting', qr/misses the target of 1.5 s: queueing .*Give warehouse tiny more workers/);
follow(finds('TOO_FEW_WORKERS', 'warehouse tiny', qr/all 1 are busy, which makes 1 table late/));
follow(finds('LAG_MISSED', 'public.slow', qr/slow refresh of public.slow/));
like(follow(finds('LAG_MISSED', 'public.locked', qr/holds a lock/)), qr/^$locker_pid[|]/m, 'the hint names who has the lock');
session_sql($locker, 'SET client_min_messages = warning; DROP TABLE other CASCADE');
is( session_sql(
		$session, q{
		SELECT count(*) FROM regexp_matches(metrics(), '_state.*"(on_table|on_view|into_other|locked)"', 'gn');
		SELECT name FROM tables WHERE bytes IS NULL AND query IS NULL}),
	"4\nlocked",
	'nothing here waits for that transaction, even once it drops what is listed');
close_session($locker);
is_healthy('all three are in time, while the gate is still shut');
becomes(
	$node, q{SELECT string_agg(application_name, ', ' ORDER BY application_name) FROM pg_stat_activity WHERE wait_event = 'advisory' AND application_name ~ 'hog'},
	'dynamic_tables task public.hog', 'a worker is named after its task');
open_gate($keeper);
session_sql($session, 'DROP MATERIALIZED VIEW waiting, locked');

my $capture = session_sql($session, 'SELECT active_pid FROM pg_replication_slots');
session_sql($session, q{SELECT create_stream('watched', 'events')});
kill 'STOP', $capture;
session_sql($session, 'INSERT INTO events VALUES (4)');
$hint = finds('CAPTURE_BEHIND', 'capture', qr/^WARNING: capture is falling behind, by \d+ \w+ of WAL/);
like(follow($hint), qr/^$capture[|]/, 'the hint leads to the process');
kill 'CONT', $capture;
is_healthy('capture catches up');

my $writer = open_session($node);
my $writer_pid = session_sql($writer, 'BEGIN; INSERT INTO events VALUES (5); SELECT pg_backend_pid()');
session_sql($session, 'INSERT INTO events VALUES (6); SELECT pg_switch_wal();' x 3);
$hint = finds('WAL_RETAINED', 'slot dynamic_tables_%', qr/holds \d+ MB of WAL.* process $writer_pid\b/);
close_session($writer);
is_healthy('and the WAL is let go', $hint =~ /Run (.*;)/);

# PostgreSQL's own launcher, ours and the scheduler take three slots, and capture the fourth.
sql($node, q{SELECT alter_dynamic_table('slow', '100 ms'); ALTER SYSTEM SET max_worker_processes = 3});
restart();
follow(finds('CAPTURE_DOWN', 'capture', qr/^ERROR: capture is not running/));
restart();
is_healthy('with more worker slots capture runs');

sql($node, 'ALTER SYSTEM SET max_worker_processes = 4');
restart();
session_sql($session, 'INSERT INTO source VALUES (1)');
follow(finds('TOO_FEW_WORKERS', 'warehouse "default"', qr/max_worker_processes is too low/));
restart();
is_healthy('and so do refreshes');

close_session($session);
$node->stop;
done_testing();
