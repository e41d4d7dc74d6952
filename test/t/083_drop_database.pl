# DROP DATABASE marks a database invalid before it drops the database's slot.
# The launcher, which drops the slots of invalid databases, must keep out of that.
#
# DROP_ROUNDS is the number of databases to drop.
#
# Tags: slow

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Workload qw(start_writers stop_writers);

my $rounds = $ENV{DROP_ROUNDS} // 20;
my $node = configured_node('drops');
my @failures;

$node->start;
sql($node, 'CREATE DATABASE bystander; CREATE DATABASE mould');
sql($node, 'CREATE EXTENSION dynamic_tables; CREATE TABLE t (id int)', 'mould');

# Each of these wakes the launcher.
my $wakers = start_writers($node, 'ALTER DATABASE bystander CONNECTION LIMIT -1', qw(--client 1 --rate 500));
for (1 .. $rounds)
{
	sql($node, 'CREATE DATABASE doomed TEMPLATE mould');
	sql($node, q{SELECT dynamic_tables.create_stream('changes', 't')}, 'doomed');
	my $error = ($node->psql('postgres', 'DROP DATABASE doomed'))[2];
	next if $error eq '';
	push @failures, $error;
	sql($node, 'DROP DATABASE doomed');
}
is(stop_writers($wakers), '', 'the launcher was kept awake');
is_deeply(\@failures, [], "$rounds databases with a stream are dropped");
is(sql($node, 'SELECT count(*) FROM pg_replication_slots'), 0, 'and leave no slot');

# Hold a DROP DATABASE midway, and mark its database invalid as it is about to.
# The other database is marked as one whose DROP DATABASE was interrupted.
for my $database (qw(doomed interrupted))
{
	sql($node, "CREATE DATABASE $database TEMPLATE mould");
	sql($node, q{SELECT dynamic_tables.create_stream('changes', 't')}, $database);
}
my ($gate, $dropper) = map { open_session($node) } 1, 2;
session_sql($gate, 'BEGIN; LOCK pg_shdescription');
session_send($dropper, 'DROP DATABASE doomed');
wait_until($node, q{SELECT count(*) = 1 FROM pg_locks WHERE relation = 'pg_shdescription'::regclass AND NOT granted});
sql(
	$node, q{
	UPDATE pg_database SET datconnlimit = -2 WHERE datname IN ('doomed', 'interrupted');
	ALTER DATABASE bystander CONNECTION LIMIT -1});

my $slots_of = 'SELECT count(*) FROM pg_replication_slots WHERE database =';
becomes($node, "$slots_of 'interrupted'", 0, 'an invalid database loses its slot');
is(sql($node, "$slots_of 'doomed'"), 1, 'but not while it is being dropped');
close_session($gate);
is(session_output($dropper), '', 'which succeeds');
close_session($dropper);
is(sql($node, 'SELECT count(*) FROM pg_replication_slots'), 0, 'and drops the slot itself');

$node->stop;
done_testing();
