# Version 0.1.0 followed the heaps of Citus's tables and of compressed chunks.
# After the update, the dynamic tables that it left wrong mend themselves, and
# its streams on such tables say that they are stale.
# Tags: slow

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;

use DynamicTables qw(:all);
use Faults qw(error_of);
use OtherStorage qw(has_extension start_citus_node start_timescale_node);
use Refreshes qw(start_capture);

my @cases = grep { has_extension($_->{extension}) } (
	{
		extension => 'citus',
		start => sub { start_citus_node('citus') },
		convert => q{SELECT create_distributed_table('events', 'id')}
	},
	{
		extension => 'timescaledb',
		start => sub { start_timescale_node('timescaledb', 'timescaledb, dynamic_tables') },
		convert => q{
			SELECT create_hypertable('events', 'id', chunk_time_interval => 1000, migrate_data => true);
			ALTER TABLE events SET (timescaledb.compress);
			SELECT compress_chunk(c) FROM show_chunks('events') c}
	});

plan skip_all => 'this PostgreSQL has neither citus nor timescaledb' if !@cases;
plan skip_all => 'git does not have the commit that upgrades/tested_from names' if !$ENV{UPDATE_ROOT};

# Another test may have updated the staged installation, so put the release into a copy of it.
my $root = PostgreSQL::Test::Utils::tempdir();
system_or_bail(qw(cp -R), "$ENV{UPDATE_ROOT}/.", $root);
system_or_bail(qw(cp -R), "$ENV{UPDATE_RELEASE}/.", $root);
local $ENV{PATH} = $root . substr($ENV{UPDATE_BINDIR}, length $ENV{UPDATE_ROOT}) . ":$ENV{PATH}";

for my $case (@cases)
{
	my $node = $case->{node} = $case->{start}->();

	sql($node, 'CREATE EXTENSION dynamic_tables');
	start_capture($node);
	sql(
		$node, qq{
		CREATE TABLE events (id int NOT NULL);
		INSERT INTO events SELECT generate_series(1, 100);
		$case->{convert};
		CREATE MATERIALIZED VIEW scheduled WITH (dynamic_tables.target_lag = '1 second') AS SELECT count(*) FROM events;
		CREATE MATERIALIZED VIEW manual WITH (dynamic_tables.target_lag = 'manual') AS SELECT count(*) FROM events;
		SELECT dynamic_tables.create_stream('changes', 'events');
		DELETE FROM events WHERE id <= 10;
		SELECT dynamic_tables.refresh('scheduled'), dynamic_tables.refresh('manual')});
	isnt(difference($node, $_), '', "$case->{extension}: the release leaves $_ wrong") for qw(scheduled manual);
	$node->stop;
}

system_or_bail(qw(tar -x -f), $ENV{UPDATE_FILES}, '-C', $root);

for my $case (@cases)
{
	my ($node, $name) = @$case{qw(node extension)};

	$node->start;
	sql($node, 'ALTER EXTENSION dynamic_tables UPDATE');
	becomes_exact($node, 'scheduled', "$name: the scheduled table mends itself");
	sql($node, q{SELECT dynamic_tables.refresh('manual')});
	is_exact($node, 'manual', "$name: the manual one is mended by its next refresh");
	like(error_of($node, 'TABLE changes'), qr/is stale: "events" is a $name/i, "$name: the stream is stale");
	is(sql($node, 'SELECT stale FROM dynamic_tables.streams'), 't', "$name: and is listed so");
	$node->stop;
}
done_testing();
