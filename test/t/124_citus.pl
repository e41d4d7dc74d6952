# Dynamic tables, streams and pipes on a Citus coordinator with two workers.
# Citus's tables are read whole, and none of its statements leaves a dynamic
# table or a stream silently wrong.
# Tags: slow

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Faults qw(error_of);
use OtherStorage qw(skip_without_extension start_citus_node mode_of refreshed);
use Refreshes qw(start_capture create_statement);

skip_without_extension('citus');

my ($node, @workers) = map { start_citus_node($_) } qw(coordinator first_worker second_worker);
sql($node, sprintf q{SELECT citus_set_coordinator_host('%s', %d)}, $node->host, $node->port);
sql($node, sprintf q{SELECT citus_add_node('%s', %d)}, $_->host, $_->port) for @workers;
sql($node, 'CREATE EXTENSION dynamic_tables');
start_capture($node);

# Each kind of table, under each shape of query, refreshed by a session and by a worker.
my $columns = '(id int PRIMARY KEY, code int, amount int)';
sql(
	$node, qq{
	CREATE TABLE spread $columns;
	SELECT create_distributed_table('spread', 'id');
	CREATE TABLE copied $columns;
	SELECT create_reference_table('copied');
	CREATE TABLE managed $columns;
	SELECT citus_add_local_table_to_metadata('managed');
	CREATE SCHEMA tenant;
	SELECT citus_schema_distribute('tenant');
	CREATE TABLE tenant.own $columns;
	CREATE TABLE parted $columns PARTITION BY RANGE (id);
	CREATE TABLE parted_low PARTITION OF parted FOR VALUES FROM (0) TO (1000);
	SELECT create_distributed_table('parted', 'id');
	CREATE EXTENSION IF NOT EXISTS citus_columnar;
	CREATE TABLE columns_only (id int, code int, amount int) USING columnar});

for my $case (
	[ spread => 'Citus distributed table' ],
	[ copied => 'Citus reference table' ],
	[ managed => 'local table that Citus manages' ],
	[ 'tenant.own' => 'Citus distributed table' ],
	[ parted => 'Citus distributed table' ],
	[ parted_low => 'Citus distributed table' ],
	[ columns_only => 'access method columnar' ])
{
	my ($table, $reason) = @$case;
	my %queries = (
		filtered => "SELECT * FROM $table WHERE amount > 0",
		one_row => "SELECT amount FROM $table WHERE id = 25",
		summed => "SELECT code, count(*), sum(amount) FROM $table GROUP BY code");

	sql(
		$node, "TRUNCATE $table; INSERT INTO $table SELECT i, i % 3, i FROM generate_series(1, 20) i;"
		  . join('', map { create_statement($_, $queries{$_}, 'auto') } keys %queries)
		  . create_statement('in_full', $queries{summed}, 'full') . qq{
		CREATE MATERIALIZED VIEW scheduled WITH (dynamic_tables.target_lag = '200 milliseconds') AS $queries{filtered};
		INSERT INTO $table SELECT i, i % 3, i FROM generate_series(21, 30) i});
	is(refreshed($node, $_), 'FULL', "$table: $_ is refreshed in full") for sort(keys %queries), 'in_full';
	like(mode_of($node, 'summed'), qr/^FULL: .*$reason/, "$table: the reason names its kind");
	becomes_exact($node, 'scheduled', "$table: a worker refreshes it");
	like(
		error_of($node, "SELECT dynamic_tables.create_stream('refused', '$table')"),
		qr/a stream cannot follow .*$reason/,
		"$table: a stream is refused");
	sql($node, 'DROP MATERIALIZED VIEW filtered, one_row, summed, in_full, scheduled');
}
like(
	error_of($node, create_statement('refused', 'TABLE spread', 'incremental')),
	qr/cannot be refreshed incrementally: .*Citus/,
	'incremental mode is refused');

# A local table's changes are still followed beside Citus's tables.
sql($node, "CREATE TABLE sales $columns; INSERT INTO sales VALUES (1, 1, 1)");
for my $table (qw(copied spread))
{
	my $query = "SELECT s.id, s.amount * t.amount AS worth FROM sales s JOIN $table t ON t.id = s.code";

	sql($node, create_statement('worth', $query) . "UPDATE $table SET amount = amount + 1");
	is(refreshed($node, 'worth'), 'INCREMENTAL', "a join follows a change to $table");
	sql($node, 'INSERT INTO sales SELECT max(id) + 1, 2, 3 FROM sales');
	is(refreshed($node, 'worth'), 'INCREMENTAL', 'and a change to the local table');
	is(refreshed($node, 'worth'), 'NO_DATA', 'and sees that neither has changed');
	like(sql($node, q{SELECT * FROM dynamic_tables.explain('worth')}), qr/Citus/, 'explain() says what it reads whole');
	is(sql($node, q{SELECT count(*) FROM dynamic_tables.verify('worth')}), 0, 'verify() agrees');
	sql($node, 'DROP MATERIALIZED VIEW worth');
}

# A pipeline and a stream on top, for an ordinary role.
sql(
	$node, q{
	CREATE ROLE analyst LOGIN;
	GRANT CREATE ON SCHEMA public TO analyst;
	GRANT SELECT ON spread TO analyst;
	SET ROLE analyst;
	CREATE MATERIALIZED VIEW copy_of_spread WITH (dynamic_tables.target_lag = 'downstream') AS TABLE spread;
	CREATE MATERIALIZED VIEW on_top WITH (dynamic_tables.target_lag = '200 milliseconds') AS
	SELECT max(id) FROM copy_of_spread;
	SELECT dynamic_tables.create_stream('spread_changes', 'copy_of_spread');
	RESET ROLE;
	INSERT INTO spread VALUES (99, 1, 1)});
becomes($node, 'TABLE on_top', 99, 'a pipeline follows a distributed table');
is(sql($node, 'SELECT id, metadata$action FROM spread_changes'), '99|INSERT', 'a stream can follow its first table');
sql($node, 'DROP MATERIALIZED VIEW copy_of_spread CASCADE');

# A source is distributed later.
sql(
	$node, qq{
	CREATE TABLE visits $columns;
	CREATE MATERIALIZED VIEW visit_count WITH (dynamic_tables.target_lag = '200 milliseconds') AS SELECT count(*) FROM visits;
	SELECT dynamic_tables.create_stream('visit_changes', 'visits');
	INSERT INTO visits SELECT i, 1, 1 FROM generate_series(1, 10) i});
my $distribute = q{SELECT create_distributed_table('visits', 'id')};
like(
	error_of($node, $distribute),
	qr/stream "visit_changes" would lose its pending changes.*Citus.*HINT:  Consume/s,
	'a table is not distributed while its stream has changes');
is(sql($node, 'CREATE TEMP TABLE consumed AS TABLE visit_changes; SELECT count(*) FROM consumed'),
	10, 'which are still there');
becomes_exact($node, 'visit_count', 'its dynamic table goes on');
is(mode_of($node, 'visit_count'), 'INCREMENTAL', 'incrementally');
like(error_of($node, $distribute), qr/WARNING:  stream "visit_changes" is now stale/, 'once they are consumed, it is');
wait_until($node, q{SELECT refresh_mode_reason ~ 'Citus' FROM dynamic_tables.tables WHERE name = 'visit_count'});
sql($node, q{INSERT INTO visits VALUES (11, 1, 1)});
becomes($node, 'TABLE visit_count', 11, 'the dynamic table follows by itself');
like(error_of($node, 'TABLE visit_changes'), qr/is stale: "visits" is a Citus distributed table.*HINT:  Drop it/s, 'the stream is stale');
like(sql($node, 'SELECT message FROM dynamic_tables.health()'), qr/Citus/, 'health() says so');
sql($node, q{SELECT dynamic_tables.drop_stream('visit_changes')});
becomes($node, q{SELECT relreplident FROM pg_class WHERE relname = 'visits'}, 'd', 'the table is no longer tracked');

# A source is distributed after a refresh has planned to follow it, while that waits for another table.
sql(
	$node,
	"CREATE TABLE late $columns; CREATE TABLE gate (i int);"
	  . create_statement('of_late', 'SELECT count(*) FROM late', 'auto')
	  . create_statement('behind_gate', 'SELECT count FROM of_late UNION ALL SELECT i FROM gate', 'auto'));
my ($holder, $refresher) = map { open_session($node) } 1 .. 2;
session_sql($holder, 'BEGIN; LOCK gate');
session_send($refresher, "\\set ON_ERROR_STOP off\nSELECT state FROM dynamic_tables.refresh('behind_gate')");
wait_until(
	$node, q{
	SELECT count(*) = 2 FROM pg_locks JOIN pg_stat_activity USING (pid)
	WHERE (relation, granted) IN (('gate'::regclass, false), ('late'::regclass, true)) AND query ~ 'behind_gate'});
sql($node, q{SELECT create_distributed_table('late', 'id'); INSERT INTO late VALUES (1, 1, 1)});
session_sql($holder, 'COMMIT');
like(session_output($refresher), qr/"late" was converted during the refresh/, 'a refresh that was under way fails');
close_session($_) for $holder, $refresher;
is(refreshed($node, 'of_late'), 'FULL', 'and the next reads it whole');

# Citus's own work on such a table.
sql(
	$node, q{
	SELECT truncate_local_data_after_distributing_table('visits');
	ALTER TABLE visits ADD COLUMN note text;
	SELECT citus_move_shard_placement(shardid, s.nodeid, t.nodeid, 'force_logical')
	FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) JOIN pg_dist_node s USING (groupid), pg_dist_node t
	WHERE logicalrelid = 'visits'::regclass AND t.groupid NOT IN (0, s.groupid) LIMIT 1;
	DELETE FROM visits WHERE id <= 4});
becomes($node, 'TABLE visit_count', 7, 'it goes on after a shard has moved');

# Statements for which Citus drops a table's views and creates them again.
sql($node, qq{CREATE TABLE users $columns; INSERT INTO users VALUES (1, 1, 1); CREATE VIEW some_users AS TABLE users});
my $add_key = 'ALTER TABLE users ADD FOREIGN KEY (code) REFERENCES copied';
my @conversions = (
	$add_key,
	q{SELECT citus_add_local_table_to_metadata('users')},
	q{SELECT alter_table_set_access_method('users', 'columnar')});

sql($node, create_statement('user_count', 'SELECT count(*) FROM some_users'));
like(error_of($node, $_), qr/Citus cannot convert a table that dynamic table "user_count".*HINT/s, "refused: $_")
  for @conversions;
like(error_of($node, $_), qr/Citus cannot convert a table that dynamic table "visit_count".*HINT/s, "refused: $_")
  for q{SELECT undistribute_table('visits')},
  q{SELECT alter_distributed_table('visits', shard_count => 2, cascade_to_colocated => false)};
sql($node, 'INSERT INTO users VALUES (2, 1, 1)');
is(refreshed($node, 'user_count'), 'INCREMENTAL', 'the dynamic table is as it was');
sql($node, 'DROP MATERIALIZED VIEW user_count');

for my $source (qw(users some_users))
{
	sql($node, "SELECT dynamic_tables.create_stream('user_changes', '$source'); UPDATE users SET amount = amount + 1");
	like(error_of($node, $_), qr/Citus cannot convert a table that stream "user_changes".*HINT/s, "$source: refused: $_")
	  for @conversions;
	is(sql($node, 'SELECT count(*) FROM user_changes'), 4, 'the stream keeps its changes');
	sql($node, q{SELECT dynamic_tables.drop_stream('user_changes')});
}

sql($node, q{SELECT dynamic_tables.create_pipe('user_pipe', 'users')});
like(error_of($node, $_), qr/Citus cannot convert a table that pipe "user_pipe".*HINT/s, "pipe: refused: $_")
  for @conversions;
sql($node, q{SELECT dynamic_tables.drop_pipe('user_pipe')});

my $create = create_statement('user_count', 'SELECT count(*) FROM some_users', 'auto');
sql($node, "$create BEGIN; DROP MATERIALIZED VIEW user_count; $add_key; $create COMMIT; INSERT INTO users VALUES (3, 1, 1)");
is(refreshed($node, 'user_count'), 'FULL', 'the steps of the hint work in one transaction');

# Pipes.
like(
	error_of($node, q{SELECT dynamic_tables.create_pipe('refused', 'spread')}),
	qr/a pipe cannot load into "spread".*Citus/s,
	'a pipe into a distributed table is refused');
my $append = q{SELECT dynamic_tables.append_rows('load', 'a', %d, '{"id": %d}')};
sql(
	$node, qq{
	CREATE TABLE loaded $columns;
	SELECT dynamic_tables.create_pipe('load', 'loaded');
	SELECT dynamic_tables.open_channel('load', 'a');} . sprintf($append, 1, 1));
is(sql($node, 'SELECT id FROM loaded'), 1, 'one into a local table works');
sql($node, q{SELECT create_distributed_table('loaded', 'id')});
like(error_of($node, sprintf $append, 1, 2), qr/Citus/, 'and says why it stops once that is distributed');

$_->stop for $node, @workers;
done_testing();
