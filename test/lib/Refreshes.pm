# Refreshes.pm
#	What the tests of incremental maintenance share: tables that only the test
#	refreshes, on a server whose capture is already running.

package Refreshes;

use strict;
use warnings;

use Exporter qw(import);

use DynamicTables qw(sql wait_until);

our @EXPORT_OK = qw(start_capture create_statement);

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

1;
