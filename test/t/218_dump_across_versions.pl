# A dump of the PostgreSQL whose programs are in the directory UPGRADE_FROM, or
# else of this one, restored into this one with other settings.

use strict;
use warnings;

use Test::More;

use Dumps qw(:all);
use DynamicTables qw(:all);
use PostgreSQL::Test::Utils;

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
my $new = configured_node('new');
my ($old, $rows);

sub with_old_programs
{
	my ($function) = @_;
	local $ENV{PATH} = join ':', $ENV{UPGRADE_FROM} // (), $ENV{PATH};
	local $ENV{INITDB_SHIM} = $ENV{UPGRADE_FROM} // $ENV{INITDB_SHIM};

	return $function->();
}

with_old_programs(sub { $old = start_node('old') });
create_streams($old);

# A view that is deployed again leaves its stream with saved rows.
sql($old, q{CREATE OR REPLACE VIEW placed AS SELECT o.id, name, state, amount FROM orders AS o JOIN customers AS c ON c.id = customer WHERE o.id <> 3;
			ALTER TABLE notes ALTER number TYPE bigint});
write_tables($old, 2);
sql($old, q{SELECT dynamic_tables.refresh('totals'); CREATE TABLE taken AS TABLE history});
write_tables($old, 3);
sql($old, q{SELECT dynamic_tables.refresh('totals')});
$rows = stream_rows($old);
is(run_program('pg_dump', '--file', $dump, $old->connstr('postgres')), '', "the new version's pg_dump reads the old server");
with_old_programs(sub { $old->stop });

# Some builds give every column an option that others refuse.
append_to_file("$dump.sql", slurp_file($dump) =~ s/^ALTER .* SET [(]pg_attver.*//mgr);

$new->start;
sql($new, q{CREATE DATABASE moved; ALTER DATABASE moved SET TimeZone = 'Asia/Kathmandu'; ALTER DATABASE moved SET DateStyle = 'German'});
is(run_program(qw(psql -Xq --file), "$dump.sql", $new->connstr('moved')), '', 'the dump restores');
is(unexplained($new, 'moved'), '', 'the streams lead to their sources');
sql($new, 'ALTER DATABASE moved RESET ALL');
is(stream_rows($new, 'moved'), $rows, 'with the same rows, IDs and sequence numbers');
write_tables($new, 4, 'moved');
consume_streams($new, 'moved');
write_tables($new, 5, 'moved');
is(unexplained($new, 'moved'), '', 'and go on');

$new->stop;
done_testing();
