# A missing server setting gets an error that gives the statement to mend it,
# keeps what the setting already lists, and changes nothing.

use strict;
use warnings;

use DynamicTables qw(:all);
use Test::More;

my $node = configured_node(
	'settings',
	"shared_preload_libraries = 'plpgsql'",
	'wal_level = replica',
	'max_replication_slots = 0',
	'max_worker_processes = 2');

sub error_of
{
	my ($statement) = @_;
	my (undef, undef, $error) = $node->psql('postgres', "\\set VERBOSITY verbose\n$statement");

	return $error;
}

sub follow_hint
{
	my ($error) = @_;

	sql($node, $_) for $error =~ /(ALTER SYSTEM [^;]*;)/g;
	$node->restart;
	return;
}

$node->start;
my $has_plugin_list = sql($node, "SELECT count(*) FROM pg_settings WHERE name = 'output_plugin_libraries'");
if ($has_plugin_list)
{
	sql($node, "ALTER SYSTEM SET output_plugin_libraries = 'pgoutput'");
	$node->restart;
}

my $error = error_of('CREATE EXTENSION dynamic_tables');
like($error, qr/ERROR: +55000/, 'the extension is refused');
like($error, qr/DETAIL:.*$_/, "the cause names $_")
  for qw(shared_preload_libraries wal_level max_replication_slots max_worker_processes);
like($error, qr/HINT:.*shared_preload_libraries = 'plpgsql', 'dynamic_tables';/, 'the hint keeps other libraries');
like($error, qr/HINT:.*output_plugin_libraries = 'pgoutput', 'dynamic_tables';/, 'and other plugins')
  if $has_plugin_list;
is(sql($node, "SELECT count(*) FROM pg_namespace WHERE nspname ~ '^dynamic_tables'"), '0', 'nothing is left behind');

follow_hint($error);
my $create = "CREATE MATERIALIZED VIEW total WITH (dynamic_tables.target_lag = '50 ms') AS SELECT sum(v) FROM t";
sql($node, 'CREATE TABLE t (v int)');
like(error_of($create), qr/55000.*not installed.*HINT:.*CREATE EXTENSION/s, 'a table needs the extension');

sql($node, "SELECT pg_create_physical_replication_slot('other' || n) FROM generate_series(1, 10) AS n");
$error = error_of(q{CREATE EXTENSION dynamic_tables; SELECT dynamic_tables.create_stream('changes', 't')});
like($error, qr/ERROR: +53400.*no replication slot is free/, 'a stream needs a free slot');

follow_hint($error);
sql($node, "$create; INSERT INTO t VALUES (1)");
becomes_exact($node, 'total', 'the hints alone lead to a server that works');

sql($node, "ALTER SYSTEM SET shared_preload_libraries = 'plpgsql'");
$node->restart;
sql($node, 'INSERT INTO t VALUES (2)');
is(sql($node, 'TABLE total'), '1', 'without the library, sources can be written and tables read');
$error = error_of("SELECT dynamic_tables.refresh('total')");
like($error, qr/55000.*shared_preload_libraries/, 'and a refresh says what is missing');

# PostgreSQL's own REFRESH puts the rows ahead of the offsets.
sql($node, 'REFRESH MATERIALIZED VIEW total; INSERT INTO t VALUES (4)');
follow_hint($error);
becomes($node, 'TABLE total', '7', 'with the library back, no change counts twice');

done_testing();
