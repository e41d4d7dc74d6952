# A stream on a TimescaleDB hypertable follows its chunks as they come and go.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Migrating qw(:all);
use OtherStorage qw(skip_without_extension start_timescale_node);

skip_without_extension('timescaledb');

my $long = q{(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 500) AS i)};

for my $libraries ('timescaledb, dynamic_tables', 'dynamic_tables, timescaledb')
{
	my $node = start_timescale_node($libraries =~ s/\W+/_/r, $libraries);

	note "shared_preload_libraries = '$libraries'";
	sql($node, 'CREATE EXTENSION dynamic_tables');
	prepare_copies($node);
	sql(
		$node, q{
		CREATE ROLE writer;
		CREATE TABLE ticks (day int NOT NULL, note text);
		SELECT create_hypertable('ticks', 'day', chunk_time_interval => 1);
		GRANT INSERT ON ticks TO writer;
		CREATE VIEW days AS SELECT day FROM ticks;
		SELECT follow('s', 'ticks'), dynamic_tables.create_stream('added', 'days', append_only => true)});
	keeps($node, "SET ROLE writer; INSERT INTO ticks VALUES (1, $long), (2, 'b')", 's', 'the first rows of new chunks');
	keeps($node, q{UPDATE ticks SET note = 'c' WHERE day = 2; INSERT INTO ticks VALUES (2, 'd')}, 's', 'their later changes');
	keeps($node, q{BEGIN; INSERT INTO ticks VALUES (3, 'e'); SELECT catch_up('s'); INSERT INTO ticks VALUES (3, 'f'); COMMIT},
		's', 'the transaction that adds a chunk consumes');
	keeps($node, q{SELECT drop_chunks('ticks', 2)}, 's', 'a chunk is dropped');
	keeps($node, q{BEGIN; INSERT INTO ticks VALUES (0, 'g'); SELECT drop_chunks('ticks', 1); COMMIT}, 's', 'one comes and goes');
	refuses($node, q{SELECT array_agg(c) AS chunks FROM show_chunks('ticks') AS c \gset} . "\nCALL merge_chunks(:'chunks'::regclass[])",
		's', qr/rearrange the chunks/, 'chunks are not merged');
	keeps($node, 'TRUNCATE ticks', 's', 'the hypertable is truncated');
	is(shown($node, 'added'), 'I(0) I(1) I(2) I(2) I(3) I(3)', 'an append-only stream has every insert');
	$node->stop;
}

done_testing();
