# Pipes under several sessions, in dumps and in publications, and the example.

use strict;
use warnings;

use IPC::Run;
use Test::More;

use DynamicTables qw(:all);
use PostgreSQL::Test::Utils;

my $node = start_node('pipes');
my $directory = PostgreSQL::Test::Utils::tempdir();
local @ENV{qw(PGHOST PGPORT PGDATABASE)} = ($node->host, $node->port, 'postgres');

sql(
	$node, q{
	CREATE ROLE loader;
	CREATE SCHEMA shop AUTHORIZATION loader;
	SET ROLE loader;
	CREATE TABLE shop.events (id int PRIMARY KEY, value int CONSTRAINT small CHECK (value < 10));
	SELECT dynamic_tables.create_pipe('shop.events', 'shop.events', comment => 'the way in');
	SELECT dynamic_tables.open_channel('shop.events', name) FROM unnest('{a, b}'::text[]) AS name});

my ($one, $other) = map { open_session($node) } 1, 2;
my $is_waiting = q{SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'};

sub append
{
	my ($channel, $rows, $token) = @_;

	return qq{
		SELECT appended.* FROM dynamic_tables.channels,
			dynamic_tables.append_rows('shop.events', name, epoch, '$rows', '$token') AS appended
		WHERE name = '$channel'};
}

session_sql($one, 'BEGIN;' . append('a', '[{"id": 1}, {"id": 2, "value": 20}]', 'a1'));
is(session_sql($other, append('b', '[{"id": 3}, {"id": 4, "value": 40}]', 'b1')), '1|1', 'channels load side by side');

session_send($other, q{SELECT offset_token FROM dynamic_tables.open_channel('shop.events', 'a')});
wait_until($node, $is_waiting);
session_sql($one, 'COMMIT');
is(session_output($other), 'a1', 'opening a channel waits for the batch in flight');

session_sql($one, 'BEGIN;' . append('a', '', 'a1'));
my $strict_loader = IPC::Run::start([ 'env', 'PGOPTIONS=-c default_transaction_isolation=serializable', qw(dtctl ingest shop.events --channel a) ],
	'<', \'', '>', \my $said, '2>&1');
wait_until($node, $is_waiting);
session_sql($one, 'COMMIT');
$strict_loader->finish;
like($said, qr/ends at: a1/, 'so does a loader whose transactions are serializable');

# The batch is held up by another session's row with the same key.
session_sql($one, 'BEGIN; INSERT INTO shop.events VALUES (5)');
my (undef, undef, $error) = $node->psql('postgres', 'SET statement_timeout = 200;' . append('b', '[1, {"id": 5}]', 'b2'));
like($error, qr/canceling statement/, 'a cancel fails the batch');
session_sql($one, 'ROLLBACK');
is(sql($node, 'SELECT count(*) FROM dynamic_tables.dead_letters'), 2, 'and leaves no dead letter');

# A loader whose batch loses a race sends it again.
sql(
	$node, q{
	CREATE SEQUENCE tries;
	CREATE FUNCTION contend() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		IF nextval('tries') < 3 THEN
			RAISE deadlock_detected;
		END IF;
		RETURN NEW;
	END $$;
	CREATE TRIGGER contend BEFORE INSERT ON shop.events FOR EACH ROW EXECUTE FUNCTION contend()});
append_to_file("$directory/events.csv", "id\n5\n");
$node->command_like([ qw(dtctl ingest shop.events), "$directory/events.csv" ], qr/^1 row loaded, 0 rejected/, 'after a deadlock');
sql($node, 'DROP FUNCTION contend CASCADE');

sql(
	$node, q{
	CREATE TABLE late (id int UNIQUE DEFERRABLE INITIALLY DEFERRED);
	SELECT dynamic_tables.create_pipe('late', 'late')});
IPC::Run::run([qw(dtctl ingest late)], '<', \"id\n1\n1\n2\n", '>', \my $printed, '2>', \my $errors);
is($printed, "2 rows loaded, 1 rejected\n", 'a deferred constraint does not stop a loader');
sql($node, 'DROP TABLE late CASCADE');

my $definition = 'SELECT name, schema_name, target, owner, on_error, comment FROM dynamic_tables.pipes';
my $state = q{TABLE dynamic_tables.channels; TABLE dynamic_tables.dead_letters; TABLE shop.events};

sub restore
{
	my ($dump_options, @restore_options) = @_;

	system_or_bail(qw(pg_dump --format custom --file), "$directory/dump", @{$dump_options});
	system_or_bail(qw(pg_restore --exit-on-error --dbname copy), @restore_options, "$directory/dump");
	return;
}

sql($node, 'CREATE DATABASE copy');
restore(['--schema-only']);
is(sql($node, "$definition; $state", 'copy'), sql($node, $definition), 'a dump of the schema has the pipe and no state');
restore(['--data-only']);
is(sql($node, $state, 'copy'), sql($node, $state), 'a dump of the data adds tokens and dead letters');
restore([], qw(--clean --jobs 2));
is(sql($node, "$definition; $state", 'copy'), sql($node, "$definition; $state"), 'a whole dump has both');
restore([qw(--schema shop)], '--clean');
is(sql($node, "$definition; $state", 'copy'), sql($node, "$definition; $state"), 'so has a dump of the one schema');

append_to_file("$directory/events.csv", "6\nx\n");
IPC::Run::run([ qw(dtctl ingest -d copy shop.events), "$directory/events.csv" ], '>', \$printed, '2>', \$errors);
is($printed, "1 row loaded, 1 rejected\n", 'a loader resumes in the restored database');
is(sql($node, 'BEGIN; CREATE PUBLICATION everything FOR ALL TABLES; SELECT tablename FROM pg_publication_tables; ROLLBACK', 'copy'),
	'events', 'where a publication takes only the target');
is(sql($node, q{DROP TABLE shop.events CASCADE; SELECT count(*) FROM pg_tables WHERE schemaname = 'shop'}, 'copy'),
	0, "and the pipe's tables still go with it");

# The subscriber has never heard of pipes.  One is older than the subscription, and one newer.
my $subscriber = configured_node('subscriber', "shared_preload_libraries = ''");
my $publisher = $node->connstr('postgres');

sql($node, 'CREATE PUBLICATION everything FOR ALL TABLES; ALTER TABLE shop.events DROP CONSTRAINT small');
$subscriber->start;
sql(
	$subscriber, qq{
	CREATE SCHEMA shop;
	CREATE TABLE shop.events (id int PRIMARY KEY, value int);
	CREATE SUBSCRIPTION copy CONNECTION \$\$$publisher\$\$ PUBLICATION everything});
wait_until($subscriber, q{SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel});
is(sql($node, append('a', '[{"id": 6}, 7]', 'a2')), '1|1', 'a pipe loads under a publication of all tables');
sql(
	$node, q{
	SELECT dynamic_tables.create_pipe('second', 'shop.events');
	SELECT dynamic_tables.create_stream('rejected', '"dead_letters:second"');
	SELECT dynamic_tables.append_rows('second', 'a', epoch, E'{"id": 7}\n' || long)
	FROM dynamic_tables.open_channel('second', 'a'), (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 500) AS i) AS line (long);
	SELECT dynamic_tables.drop_channel('second', 'a')});
like(($node->psql('postgres', 'TRUNCATE "dead_letters:second"'))[2], qr/Use DELETE/, 'a TRUNCATE that subscribers would get is refused');
sql($subscriber, 'ALTER SUBSCRIPTION copy REFRESH PUBLICATION');
sql($node, 'INSERT INTO shop.events VALUES (8)');
becomes($subscriber, q{SELECT string_agg(id::text, ' ' ORDER BY id) FROM shop.events}, '1 3 5 6 7 8', 'a subscriber carries on');
is(sql($node, 'SELECT length(row_text) FROM rejected'), 16_000, 'while a stream sees the dead letters');
$subscriber->stop;
sql($node, q{SELECT dynamic_tables.drop_stream('rejected'), dynamic_tables.drop_pipe('second')});

my $replay = q{SELECT * FROM dynamic_tables.replay_dead_letters('shop.events')};
is(session_sql($one, "BEGIN; $replay"), '2|1', 'a replay loads what now passes');
session_send($other, $replay);
wait_until($node, $is_waiting);
session_sql($one, 'COMMIT');
is(session_output($other), '0|1', 'and one at the same time does not repeat it');
close_session($_) for $one, $other;

ok(IPC::Run::run([qw(env PGDATABASE=copy examples/ingest/run)], '>', \$printed, '2>', \$errors), 'the example runs') or diag($errors);
like($printed, qr/^3 rows loaded, 0 rejected\n.*^1 row loaded, 4 rejected$/ms, 'with four bad events');
is(sql($node, 'SELECT * FROM revenue ORDER BY category; TABLE dynamic_tables.dead_letters', 'copy'),
	"books|4|138.00\ngarden|2|75.00\nmusic|1|90.00", 'which reach the gold table once they are mended');

$node->stop;
done_testing();
