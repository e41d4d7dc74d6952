# Migrations beside writers and consumers: no write fails, and every copy stays right.

use strict;
use warnings;

use IPC::Run;
use Test::More;

use DynamicTables qw(:all);
use Faults qw(error_of);
use Migrating qw(:all);
use PostgreSQL::Test::Utils;

my $node = start_node('stream_migration_load');

# Start a client that runs statements over and over, each time in a new transaction, until table "running" is empty.
sub start_client
{
	my ($statements) = @_;
	my $client = { errors => '' };
	my $loop = "DO \$\$ BEGIN WHILE EXISTS (TABLE running) LOOP $statements; COMMIT; PERFORM pg_sleep(0.005); END LOOP; END \$\$";

	$client->{run} = IPC::Run::start([ 'psql', '-XAtq', '-d', $node->connstr('postgres'), '-c', $loop ], '2>', \$client->{errors});
	return $client;
}

prepare_copies($node);
sql(
	$node, q{
	CREATE TABLE running AS SELECT 1;
	CREATE TABLE accounts (id serial PRIMARY KEY, balance int);
	CREATE TABLE tallies (id serial, n int);
	INSERT INTO accounts (balance) SELECT 0 FROM generate_series(1, 20);
	CREATE FUNCTION scaled(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1;
	CREATE VIEW balances AS SELECT id, scaled(balance) FROM accounts;
	SELECT follow('of_view', 'balances'), follow('of_table', 'tallies'), dynamic_tables.create_stream('added', 'tallies', append_only => true);
	ALTER TABLE of_table_copy ALTER n TYPE bigint;
	CREATE TABLE seen (id int)});

my @clients = map { start_client($_) } (
	'UPDATE accounts SET balance = balance + 1 WHERE id = (SELECT 1 + (random() * 19)::int); INSERT INTO tallies (n) VALUES (1)',
	q{PERFORM catch_up('of_view')},
	'INSERT INTO seen SELECT id FROM added',

	# This one takes its locks in the opposite order to a migration.
	q{INSERT INTO tallies (n) VALUES (2); PERFORM pg_sleep(0.005); PERFORM catch_up('of_table')});

my $errors = '';
for my $round (1 .. 6)
{
	my $written = sql($node, 'SELECT count(*) FROM tallies');

	wait_until($node, "SELECT count(*) > $written + 3 FROM tallies");
	$errors .= error_of(
		$node, qq{
		CREATE OR REPLACE FUNCTION scaled(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN \$1 * $round;
		CREATE OR REPLACE VIEW balances AS SELECT id, scaled(balance) FROM accounts WHERE id % 6 <> $round;
		ALTER TABLE tallies ALTER n TYPE @{[ $round % 2 ? 'bigint' : 'int' ]}});
}
sql($node, 'DELETE FROM running');
$_->{run}->finish for @clients;

is($errors, '', 'every migration succeeds');
is(join('', map { $_->{errors} } @clients), '', 'as does every write and consumer');
keeps($node, '', 'of_view of_table', 'the copies are right');
sql($node, 'INSERT INTO seen SELECT id FROM added');
is(difference($node, 'seen', 'SELECT id FROM tallies'), '', 'each insert was shown once');

$node->stop;
done_testing();
