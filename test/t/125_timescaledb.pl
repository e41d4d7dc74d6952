# Dynamic tables and streams over TimescaleDB's hypertables.  Those without
# compression are followed, and those with it are read whole.
# Tags: slow

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Faults qw(error_of);
use OtherStorage qw(skip_without_extension start_timescale_node mode_of refreshed);
use Refreshes qw(start_capture create_statement);

skip_without_extension('timescaledb');

my $node;
my $query = 'SELECT device, count(*), sum(value) FROM readings GROUP BY device';
my $compress = q{ALTER TABLE readings SET (timescaledb.compress, timescaledb.compress_segmentby = 'device')};
my $compress_all = q{SELECT compress_chunk(c) FROM show_chunks('readings') c};
my $decompress_all = q{SELECT decompress_chunk(c) FROM show_chunks('readings') c};
my $stop_compressing = 'ALTER TABLE readings SET (timescaledb.compress = false)';

# Thirty rows in the chunk of a day of January.
sub insert_day
{
	my ($day) = @_;

	return "INSERT INTO readings SELECT timestamptz '2020-01-$day' + i * interval '1 minute', i % 3, i "
	  . "FROM generate_series(1, 30) i;\n";
}

sub chunk
{
	my ($position) = @_;

	return sql($node, "SELECT c FROM show_chunks('readings') c ORDER BY c OFFSET $position LIMIT 1");
}

sub scheduled
{
	my ($name, $select) = @_;

	return "CREATE MATERIALIZED VIEW $name WITH (dynamic_tables.target_lag = '200 milliseconds') AS $select;\n";
}

sub test_without_compression
{
	my $copy = "COPY readings FROM STDIN;\n2020-01-02 12:00\t1\t5\n2020-01-04 12:00\t2\t7\n\\.\n";

	sql($node, insert_day(1) . create_statement('kept', $query, 'auto') . scheduled('following', $query));
	for my $step (
		[ 'a write to a chunk', 'UPDATE readings SET value = value + 1', 'INCREMENTAL' ],
		[ 'new chunks', insert_day(2) . insert_day(3), 'INCREMENTAL' ],
		[ 'COPY', $copy, 'INCREMENTAL' ],
		[ 'a delete', 'DELETE FROM readings WHERE value % 7 = 0', 'INCREMENTAL' ],
		[ 'drop_chunks', q{SELECT drop_chunks('readings', timestamptz '2020-01-02')}, 'REINITIALIZE' ],
		[
			'reorder_chunk', q{
			DELETE FROM readings WHERE value = 3;
			SELECT reorder_chunk(c, 'readings_at_idx') FROM show_chunks('readings') c LIMIT 1 \gset}, 'REINITIALIZE'
		],
		[
			'merge_chunks', q{
			SELECT min(c::text) AS a, (array_agg(c::text ORDER BY c))[2] AS b FROM show_chunks('readings') c \gset
			CALL merge_chunks(:'a', :'b')}, 'REINITIALIZE'
		],
		[ 'another replica identity', 'BEGIN; ALTER TABLE readings REPLICA IDENTITY DEFAULT; UPDATE readings SET value = 1; COMMIT', 'REINITIALIZE' ],
		[ 'TRUNCATE', 'TRUNCATE readings;' . insert_day(5) . insert_day(6), 'REINITIALIZE' ])
	{
		my ($name, $statements, $action) = @$step;

		sql($node, $statements);
		is(refreshed($node, 'kept'), $action, "after $name");
		becomes_exact($node, 'following', 'and the scheduled table follows');
	}
	return;
}

sub test_compression
{
	sql(
		$node,
		scheduled('of_chunk', 'SELECT count(*) FROM ' . chunk(0))
		  . q{SELECT dynamic_tables.create_stream('changes', 'readings'); DELETE FROM readings WHERE value = 30});
	like(
		error_of($node, $_),
		qr/stream "changes" would lose its pending changes.*TimescaleDB/s,
		'compression is refused while a stream has changes')
	  for $compress, "BEGIN; $compress; $compress_all; $decompress_all; $stop_compressing; COMMIT";
	is(sql($node, 'CREATE TEMP TABLE consumed AS TABLE changes; SELECT count(*) FROM consumed'), 2, 'which it keeps');
	becomes_exact($node, $_, "$_ has nothing left to do") for qw(following of_chunk);

	like(error_of($node, $compress), qr/WARNING:  stream "changes" is now stale/, 'once they are consumed, it is not');
	becomes(
		$node, q{SELECT string_agg(name, ' ' ORDER BY name) FROM dynamic_tables.tables WHERE refresh_mode_reason ~ 'TimescaleDB'},
		'following of_chunk', 'with no write, scheduled tables turn to reading whole');
	like(error_of($node, "SELECT dynamic_tables.create_stream('refused', '$_')"),
		qr/cannot follow .*TimescaleDB/, "a stream on $_ is refused")
	  for 'readings', chunk(0);

	for my $statement (
		$compress_all,
		'UPDATE readings SET value = 2 WHERE device = 0 AND value = 3',
		'DELETE FROM readings WHERE device = 1',
		insert_day(5), $decompress_all, $compress_all)
	{
		sql($node, $statement);
		is(refreshed($node, 'kept'), 'FULL', 'after ' . substr $statement, 0, 24);
		becomes_exact($node, $_, "and $_ follows") for qw(following of_chunk);
	}
	is(refreshed($node, 'kept', "SET timescaledb.$_"), 'FULL', "a caller's $_ hides no rows")
	  for 'enable_transparent_decompression = off', 'enable_optimizations = off', 'restoring = on';

	# A new worker has analyzed no statement, which is what loads TimescaleDB.
	sql($node, q{SELECT dynamic_tables.suspend('following'), dynamic_tables.suspend('of_chunk')});
	$node->restart;
	sql($node, insert_day(7) . q{SELECT dynamic_tables.resume('following')});
	becomes_exact($node, 'following', 'a new worker reads compressed rows');

	# With a catalog that we cannot read, the planner's answer is all that tells.
	my $rename = 'ALTER TABLE _timescaledb_catalog.hypertable RENAME';
	sql($node, "$rename compression_state TO other;" . create_statement('unknown', $query, 'auto'));
	like(mode_of($node, 'unknown'), qr/^FULL: .*a scan that another extension provides/, 'an unknown scan is noticed');
	sql($node, 'DELETE FROM readings WHERE device = 2');
	is(refreshed($node, 'unknown'), 'FULL', 'and its table is read whole');
	sql($node, "$rename other TO compression_state; DROP MATERIALIZED VIEW unknown, of_chunk");

	sql($node, "$decompress_all; $stop_compressing");
	becomes($node, q{SELECT refresh_mode FROM dynamic_tables.tables WHERE name = 'following'},
		'INCREMENTAL', 'without compression, a scheduled table is followed again');
	is(refreshed($node, 'kept'), 'REINITIALIZE', 'a manual one is rebuilt');
	sql($node, 'UPDATE readings SET value = 4');
	is(refreshed($node, 'kept'), 'INCREMENTAL', 'and then followed');
	like(error_of($node, 'TABLE changes'), qr/is stale: "readings" is a TimescaleDB/, 'the stream stays stale');
	sql($node, q{SELECT dynamic_tables.drop_stream('changes')});
	return;
}

sub test_continuous_aggregate
{
	my $refresh = q{CALL refresh_continuous_aggregate('daily', NULL, NULL)};

	sql(
		$node, q{
		CREATE MATERIALIZED VIEW daily WITH (timescaledb.continuous) AS
		SELECT time_bucket('1 day', at) AS day, device, sum(value) FROM readings GROUP BY 1, 2;}
		  . scheduled('over_daily', 'SELECT device, count(*), sum(sum) FROM daily GROUP BY 1'));
	for my $step (
		[ 'its refresh', insert_day(8) . $refresh ],
		[ 'turning to real time', insert_day(9) . 'ALTER MATERIALIZED VIEW daily SET (timescaledb.materialized_only = false)' ],
		[ 'a write in real time', insert_day(10) ],
		[ 'a move of its watermark', $refresh ],
		[ 'a write below the watermark', insert_day(9) . insert_day(11) ],
		[
			'its compression', qq{
			ALTER MATERIALIZED VIEW daily SET (timescaledb.materialized_only = true);
			ALTER MATERIALIZED VIEW daily SET (timescaledb.compress);
			SELECT compress_chunk(c) FROM show_chunks('daily') c;
			$refresh}
		])
	{
		sql($node, $step->[1]);
		becomes_exact($node, 'over_daily', "a table over a continuous aggregate follows $step->[0]");
	}
	sql($node, 'DROP MATERIALIZED VIEW over_daily; DROP MATERIALIZED VIEW daily');
	return;
}

for my $libraries ('timescaledb, dynamic_tables', 'dynamic_tables, timescaledb')
{
	note "shared_preload_libraries = '$libraries'";
	$node = start_timescale_node($libraries =~ s/\W+/_/r, $libraries);
	sql(
		$node, q{
		CREATE EXTENSION dynamic_tables;
		CREATE TABLE readings (at timestamptz NOT NULL, device int, value int);
		SELECT create_hypertable('readings', 'at', chunk_time_interval => interval '1 day')});
	start_capture($node);
	test_without_compression();
	test_compression();
	test_continuous_aggregate() if $libraries =~ /^timescaledb/;

	sql($node, insert_day(20) . q{SELECT dynamic_tables.refresh('kept'); DROP MATERIALIZED VIEW kept, following});
	becomes(
		$node, q{SELECT string_agg(DISTINCT relreplident::text, '') FROM pg_class WHERE oid IN (SELECT show_chunks('readings'))},
		'd', 'every chunk gets its replica identity back');
	$node->stop;
}
done_testing();
