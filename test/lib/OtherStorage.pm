# OtherStorage.pm
#	What the tests beside Citus and TimescaleDB share.

package OtherStorage;

use strict;
use warnings;

use Exporter qw(import);
use PostgreSQL::Test::Utils;
use Test::More;

use DynamicTables qw(configured_node sql difference);

our @EXPORT_OK = qw(has_extension skip_without_extension start_citus_node start_timescale_node mode_of refreshed);

# This needs no server, which would not start without a library that it preloads.
sub has_extension
{
	my ($name) = @_;
	my ($shared) = run_command([qw(pg_config --sharedir)]);

	return -e "$shared/extension/$name.control";
}

sub skip_without_extension
{
	my ($name) = @_;

	plan skip_all => "this PostgreSQL has no $name" unless has_extension($name);
	return;
}

# A running server with Citus alone.  Nodes reach each other through the test's
# own directory of sockets.
sub start_citus_node
{
	my ($name) = @_;
	my $node = configured_node(
		$name,
		"shared_preload_libraries = 'citus, dynamic_tables'",
		'citus.enable_statistics_collection = off',
		"citus.node_conninfo = 'sslmode=disable'",
		'citus.shard_count = 4',
		'max_prepared_transactions = 40',
		'max_worker_processes = 16',
		'client_min_messages = warning');

	$node->append_conf('postgresql.conf', "citus.local_hostname = '@{[ $node->host ]}'");
	$node->start;
	sql($node, 'CREATE EXTENSION citus');
	return $node;
}

# A running server with TimescaleDB alone, which preloads these libraries.
sub start_timescale_node
{
	my ($name, $libraries) = @_;
	my $node = configured_node(
		$name,
		"shared_preload_libraries = '$libraries'",
		'timescaledb.telemetry_level = off',
		'timescaledb.max_background_workers = 0',
		"timezone = 'UTC'", 'max_worker_processes = 16');

	$node->start;
	sql($node, 'CREATE EXTENSION timescaledb');
	return $node;
}

# A table's refresh mode, with any reason.
sub mode_of
{
	my ($node, $table) = @_;

	return sql($node,
		"SELECT concat_ws(': ', refresh_mode, refresh_mode_reason) FROM dynamic_tables.tables WHERE name = '$table'");
}

# Refresh a table, after any other statement.  Returns the action alone if no
# attempt failed and the table equals its query.
sub refreshed
{
	my ($node, $table, $before) = @_;

	$before //= '';
	return sql(
		$node, qq{
		$before;
		SELECT concat_ws(': ', refresh_action, substring(state_message FROM '.*error.*'))
		FROM dynamic_tables.refresh('$table')}) . difference($node, $table);
}

1;
