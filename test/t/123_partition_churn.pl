# Partitions are made, attached, detached and dropped at random, while rows are
# written and moved, a table is refreshed and streams are consumed.
# CHURN_ROUNDS makes it longer, and CHURN_SEED chooses other statements.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Refreshes qw(start_capture);
use Workload qw(start_writers stop_writers);

my $rounds = $ENV{CHURN_ROUNDS} // 30;
my $node = start_node('partition_churn');

srand($ENV{CHURN_SEED} // 1);
start_capture($node);

# Writers take turns, and skip what finds no partition.  Each insert is noted, for the append-only stream.
sql(
	$node, q{
	CREATE TABLE events (slot int, id bigserial, v int) PARTITION BY LIST (slot);
	CREATE TABLE inserted (id bigint);
	CREATE TABLE ledger (slot int, id bigint, v int, weight int);
	CREATE TABLE appended (id bigint);
	CREATE FUNCTION write_events(a int, b int) RETURNS void LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM pg_advisory_xact_lock(1);
		WITH new AS (INSERT INTO events (slot, v) VALUES (a, b) RETURNING id) INSERT INTO inserted TABLE new;
		UPDATE events SET slot = b, v = v + 1 WHERE slot = a AND id % 3 = 0;
		DELETE FROM events WHERE slot = b AND id % 5 = a;
	EXCEPTION WHEN check_violation THEN
	END $$;
	SELECT dynamic_tables.create_dynamic_table('neighbours',
		'SELECT a.slot, count(*), sum(b.v) FROM events AS a JOIN events AS b ON b.id = a.id + 1 GROUP BY 1', '10 ms');
	SELECT dynamic_tables.create_stream('changes', 'events'), dynamic_tables.create_stream('added', 'events', append_only => true)});

my $since = sql($node, 'SELECT now()');
my $consume = q{
	INSERT INTO ledger SELECT slot, id, v, CASE metadata$action WHEN 'INSERT' THEN 1 ELSE -1 END FROM changes;
	INSERT INTO appended SELECT id FROM added;};
my @clients = (
	start_writers($node, "\\set a random(0, 3)\n\\set b random(0, 3)\nSELECT write_events(:a, :b)", qw(--rate 200)),
	start_writers($node, $consume, qw(--rate 10)));

# An attachment brings its rows to the append-only stream again.
my $session = open_session($node);
my @state = ('absent') x 4;
for (1 .. $rounds)
{
	my $slot = int rand @state;
	my ($table, $bounds) = ("part$slot", "FOR VALUES IN ($slot)");
	my $attach = "ALTER TABLE events ATTACH PARTITION $table $bounds; INSERT INTO inserted SELECT id FROM $table";
	my %choices = (
		absent => [
			[ attached => "CREATE TABLE $table PARTITION OF events $bounds" ],
			[ detached => "CREATE TABLE $table (v int, id bigint NOT NULL, slot int)" ],
		],
		attached => [
			[ absent => "DROP TABLE $table" ],
			[ absent => "BEGIN; LOCK events; UPDATE $table SET v = -v; DROP TABLE $table; COMMIT" ],
			[ detached => "ALTER TABLE events DETACH PARTITION $table" ],
			[ detached => "ALTER TABLE events DETACH PARTITION $table CONCURRENTLY" ],
			[ attached => "BEGIN; ALTER TABLE events DETACH PARTITION $table; DELETE FROM $table WHERE id % 2 = 0; $attach; COMMIT" ],
		],
		detached => [
			[ attached => "BEGIN; $attach; COMMIT" ],
			[ attached => "BEGIN; INSERT INTO $table (slot, id, v) VALUES ($slot, nextval('events_id_seq'), 0); $attach; COMMIT" ],
		]);
	my $choice = $choices{ $state[$slot] }[ rand @{ $choices{ $state[$slot] } } ];

	$state[$slot] = $choice->[0];
	session_sql($session, "$choice->[1]; SELECT write_events($slot, $slot)") eq '' or BAIL_OUT("$choice->[1] complained");
	is(session_sql($session, q{SELECT count(*) FROM dynamic_tables.verify('neighbours')}), 0, 'exact on the way') if rand() < 0.2;
}
close_session($session);

$_->{process}->signal('TERM') for @clients;
is(join('', map { stop_writers($_) } @clients), '', 'no write or consumption failed');
sql($node, $consume);
becomes_exact($node, 'neighbours', 'the table is exact');
is(sql($node, 'SELECT count(*) FROM (SELECT FROM ledger GROUP BY slot, id, v HAVING sum(weight) NOT IN (0, 1)) AS wrong'),
	0, 'the stream repeated nothing');
is(difference($node, 'events', 'SELECT slot, id, v FROM ledger GROUP BY 1, 2, 3 HAVING sum(weight) = 1'), '', 'and lost nothing');
is(difference($node, 'appended', 'TABLE inserted'), '', 'the append-only stream had each insert, and no moved row');
is( sql(
		$node, qq{
		SELECT string_agg(DISTINCT concat_ws(': ', coalesce(refresh_action, state), state_message), ', ')
		FROM dynamic_tables.refresh_history(result_limit => 10000)
		WHERE refresh_start_time >= '$since' AND state IN ('SUCCEEDED', 'FAILED') AND refresh_action IS DISTINCT FROM 'NO_DATA'}),
	'INCREMENTAL',
	'every refresh was incremental');

$node->stop;
done_testing();
