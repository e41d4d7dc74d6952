# A stream keeps its place through a crash.  Where it would lose changes, it is
# refused or goes stale.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use PostgreSQL::Test::Utils;

my $node = configured_node('stream_gaps');
my $create = q{SELECT dynamic_tables.create_stream('s', 't', collapse_updates => true, retention => '2 days')};
my $read = 'SELECT id, metadata$action FROM s ORDER BY id';

sub error_of
{
	my ($statements, $database) = @_;

	return ($node->psql($database // 'postgres', $statements))[2];
}

# The stream says why it is stale, and the call in the hint mends it.
sub is_stale_until_recreated
{
	my ($reason, $database) = @_;
	my $error = error_of($read, $database);
	my ($call) = $error =~ /Recreate it with (SELECT .* true\))\./;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	like($error, qr/stream "s" is stale: .*$reason/, "reading says: $reason");
	is(sql($node, q{SELECT stale, dynamic_tables.stream_has_data(name) FROM dynamic_tables.streams}, $database),
		't|t', 'it is listed as stale, and does not seem empty');
	sql($node, "$call; UPDATE t SET v = v + 1 WHERE id = 1", $database);
	return is(sql($node, $read, $database), '1|UPDATE', 'the hint mends it, with its options');
}

$node->start;
sql($node, 'CREATE TABLE t (id int PRIMARY KEY, v int DEFAULT 0); CREATE TABLE sink (id int)');
like(error_of("BEGIN; CREATE EXTENSION dynamic_tables; $create"), qr/before change capture is ready.*HINT/s,
	'a stream is refused while there can be no slot');

sql($node, "CREATE EXTENSION dynamic_tables; $create; INSERT INTO t VALUES (1)");
is(sql($node, $read), '1|INSERT', 'one made right after the extension loses nothing');

my $session = open_session($node);
sql($node, 'INSERT INTO sink SELECT id FROM s; INSERT INTO t VALUES (2)');
session_sql($session, 'BEGIN; INSERT INTO sink SELECT id FROM s');
sql($node, 'INSERT INTO t VALUES (3)');
$node->stop('immediate');
$session->{process}->kill_kill;
$node->start;
is(sql($node, $read), "2|INSERT\n3|INSERT", 'after a crash, only what was consumed and committed is gone');

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
my $definition = 'SELECT name, source, mode, retention, collapse_updates FROM dynamic_tables.streams';

sql($node, 'CREATE DATABASE restored');
system_or_bail('pg_dump', '--schema-only', '--file', $dump, $node->connstr('postgres'));
system_or_bail(qw(psql -Xq -v ON_ERROR_STOP=1 --file), $dump, $node->connstr('restored'));
is(sql($node, $definition, 'restored'), 's|t|DEFAULT|2 days|t', 'a dump of the schema carries the definition');
sql($node, 'INSERT INTO t VALUES (1, 1)', 'restored');
is_stale_until_recreated('restored from a dump', 'restored');
sql($node, 'DROP DATABASE restored');

sql($node, 'SET client_min_messages = warning; DROP EXTENSION dynamic_tables CASCADE');
is(sql($node, q{SELECT relreplident, to_regclass('s') FROM pg_class WHERE relname = 't'}),
	'd|', 'dropping the extension takes the stream, and frees its source');

$node->stop;
done_testing();
