# Slots.pm
#	Watch a database through a logical slot, as another program would.

package Slots;

use strict;
use warnings;

use Exporter qw(import);

use DynamicTables qw(sql);

our @EXPORT_OK = qw(allow_plugins watch tables_seen);

# Let a configured server load further output plugins, if it keeps a list of them.
sub allow_plugins
{
	my ($node, @plugins) = @_;

	$node->append_conf('postgresql.conf', "output_plugin_libraries = 'pgoutput, test_decoding, dynamic_tables, " . join(', ', @plugins) . q{'})
	  if PostgreSQL::Test::Utils::slurp_file($node->data_dir . '/postgresql.conf') =~ /output_plugin_libraries/;
	return;
}

# Make a slot with test_decoding.
sub watch
{
	my ($node, $database) = @_;

	return sql($node, q{SELECT pg_create_logical_replication_slot('watch_' || current_database(), 'test_decoding')}, $database);
}

# The relations of which that slot has changes, sorted.  This drops the slot.
sub tables_seen
{
	my ($node, $database) = @_;

	return sql(
		$node, q{
		SELECT string_agg(DISTINCT substring(data FROM '^table ([^:]+):'), ' ')
		FROM pg_logical_slot_get_changes('watch_' || current_database(), NULL, NULL);
		SELECT pg_drop_replication_slot('watch_' || current_database()) \gset}, $database);
}

1;
