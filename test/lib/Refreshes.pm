# Refreshes.pm
#	What the tests of incremental maintenance share: tables that only the test
#	refreshes, and an account of what each refresh did and read.

package Refreshes;

use strict;
use warnings;

use Exporter qw(import);

use DynamicTables qw(sql wait_until);

our @EXPORT_OK = qw(start_capture create_statement refresh $FEW_ROWS);

# Room for the change log, the extension's catalog and a few dozen look-ups, and
# far less than any table or large group in the tests.
our $FEW_ROWS = 500;

# A statement that makes a table which the scheduler leaves alone.
sub create_statement
{
	my ($name, $query, $mode) = @_;

	$mode //= 'incremental';
	return "SELECT FROM dynamic_tables.create_dynamic_table('$name', \$query\$$query\$query\$, "
	  . "'manual', refresh_mode => '$mode');\n";
}

# A table that is made before capture is ready is rebuilt once.  Get past that,
# and leave a table behind so that capture goes on.
sub start_capture
{
	my ($node) = @_;

	sql($node,
		'CREATE TABLE anchor_source (i int);' . create_statement('anchor', 'TABLE anchor_source'));
	wait_until(
		$node, q{
		INSERT INTO anchor_source VALUES (1);
		SELECT refresh_action = 'INCREMENTAL' FROM dynamic_tables.refresh('anchor')});
	return;
}

# Refresh a table, and return:
#	outcome		  INCREMENTAL, NO_DATA, or else its state, action and message
#	rows_changed  rows inserted into and deleted from the table
#	rows_read	  rows and index entries that scans returned, from any relation
#				  but PostgreSQL's catalogs: sources, result and operator state
#	reads		  the same by relation, as text
sub refresh
{
	my ($node, $name) = @_;
	my %refresh;

	# A new session's statistics hold its first transaction alone.
	@refresh{qw(outcome rows_changed rows_read reads)} = split /\0/, sql(
		$node, qq{
		\\pset fieldsep_zero
		\\pset recordsep_zero
		BEGIN;
		SET LOCAL max_parallel_workers_per_gather = 0;
		SELECT CASE WHEN state = 'SUCCEEDED' AND refresh_action IN ('INCREMENTAL', 'NO_DATA')
					THEN refresh_action
					ELSE concat_ws(' ', state, refresh_action, state_message) END,
			coalesce(rows_inserted + rows_deleted, 0)
		FROM dynamic_tables.refresh('$name');
		SELECT coalesce(sum(returned), 0), string_agg(relname || ' ' || returned, ', ')
		FROM pg_class, pg_stat_get_xact_tuples_returned(oid) AS returned
		WHERE oid >= 16384 AND returned > 0;
		COMMIT});
	return \%refresh;
}

1;
