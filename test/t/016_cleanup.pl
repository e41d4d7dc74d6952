# Dropping the last consumer, the extension or the database leaves no worker,
# slot or log behind that is no longer needed.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Workload qw(:all);

my $node = configured_node('cleanup');
$node->start;

my $leftovers = q{
	SELECT string_agg(name, ', ')
	FROM (SELECT backend_type FROM pg_stat_activity
		  WHERE backend_type ~ '^dynamic_tables' AND backend_type !~ 'launcher'
		  UNION ALL
		  SELECT slot_name FROM pg_replication_slots) AS leftovers (name)};
my $identity = q{SELECT relreplident FROM pg_class WHERE relname = 'events'};

# A running pipeline, with changes waiting in the log for table "behind".
sub run_pipeline
{
	my ($database) = @_;

	sql(
		$node, q{
		SET client_min_messages = warning;
		CREATE EXTENSION IF NOT EXISTS dynamic_tables;
		CREATE TABLE IF NOT EXISTS events (id serial PRIMARY KEY);
		CREATE MATERIALIZED VIEW total WITH (dynamic_tables.target_lag = '50 ms') AS
			SELECT count(*) FROM events;
		CREATE MATERIALIZED VIEW behind WITH (dynamic_tables.target_lag = 'manual') AS TABLE events;
		REFRESH MATERIALIZED VIEW behind;
		INSERT INTO events DEFAULT VALUES}, $database);
	wait_until($node, 'SELECT count = (SELECT count(*) FROM events) FROM total', $database);
	wait_until($node, 'SELECT count(*) = 1 FROM pg_replication_slots WHERE active');
	return;
}

run_pipeline('postgres');
like(sql($node, $leftovers), qr/capture.*dynamic_tables_\d+/, 'a pipeline has workers and a slot');
is(sql($node, $identity), 'f', 'its source logs whole rows');
cmp_ok(sql($node, log_size_query()), '>', 0, 'and changes wait in its log');

sql($node, 'DROP MATERIALIZED VIEW total');
is(sql($node, $identity), 'f', 'a source is tracked while it has a consumer');
sql($node, 'DROP MATERIALIZED VIEW behind');
becomes($node, $identity, 'd', 'the last consumer gives the source its replica identity back');
becomes($node, log_size_query(), 0, 'and leaves no log');
becomes($node, $leftovers, '', 'and no worker or slot');

run_pipeline('postgres');
sql($node, 'BEGIN; DROP EXTENSION dynamic_tables; ROLLBACK; INSERT INTO events DEFAULT VALUES');
becomes_exact($node, 'total', 'a pipeline outlives a DROP EXTENSION that is rolled back');
is(sql($node, q{SELECT refresh_action FROM dynamic_tables.refresh('behind')}),
	'INCREMENTAL', 'with its log');

my $writers = start_writers($node, 'INSERT INTO events DEFAULT VALUES', qw(--rate 200));
wait_until($node, 'SELECT count > 20 FROM total');
sql($node, 'DROP EXTENSION dynamic_tables');
is(stop_writers($writers), '', 'DROP EXTENSION fails no writer');
becomes($node, $leftovers, '', 'and leaves no worker or slot');
is(sql($node, $identity), 'd', 'the source has its replica identity back');
is(sql($node, 'SELECT count(*) FROM pg_seclabel'), 0, 'no definition is left');
sql($node, 'REFRESH MATERIALIZED VIEW total');
is_exact($node, 'total', 'and a dynamic table is a plain materialized view');

# The scheduler would delete a dropped table's rows a minute later, so look before the commit.
for my $nested ('DROP TABLE missing', 'CREATE TABLE undone (); RAISE division_by_zero')
{
	sql($node, 'CREATE EXTENSION dynamic_tables');
	sql($node, q{CREATE MATERIALIZED VIEW dropped WITH (dynamic_tables.target_lag = 'manual') AS TABLE events});
	is( sql(
			$node, qq{
			BEGIN;
			CREATE FUNCTION on_drop() RETURNS event_trigger LANGUAGE plpgsql AS \$\$
				BEGIN $nested; EXCEPTION WHEN OTHERS THEN END \$\$;
			CREATE EVENT TRIGGER on_drop ON sql_drop WHEN TAG IN ('DROP MATERIALIZED VIEW') EXECUTE FUNCTION on_drop();
			SELECT tuple_count > 0 FROM pgstattuple('dynamic_tables._status');
			DROP MATERIALIZED VIEW dropped;
			SELECT tuple_count FROM pgstattuple('dynamic_tables._status');
			DROP EVENT TRIGGER on_drop;
			DROP FUNCTION on_drop;
			COMMIT}),
		"t\n0",
		"DROP deletes a table's private rows although an event trigger rolls back: $nested");
	sql($node, 'DROP EXTENSION dynamic_tables');
}

for my $options ('', ' WITH (FORCE)')
{
	sql($node, 'CREATE DATABASE doomed');
	run_pipeline('doomed');
	sql($node, "DROP DATABASE doomed$options");
	becomes($node, $leftovers, '', "DROP DATABASE$options leaves no worker or slot");
}

sql($node, 'CREATE DATABASE spared');
run_pipeline('spared');
my $session = open_session($node, 'spared');
session_sql($session, 'SELECT 1');
my (undef, undef, $errors) = $node->psql('postgres', 'DROP DATABASE spared');
like($errors, qr/being accessed by other users/, 'DROP DATABASE fails while a user is connected');
session_sql($session, 'INSERT INTO events DEFAULT VALUES');
close_session($session);
becomes_exact($node, 'total', 'and the pipeline goes on', 'spared');

# The scheduler's housekeeping can be in the same position, and knows this error for harmless.
my $dropper = open_session($node, 'spared');
my $reader = open_session($node, 'spared');
session_sql($dropper, 'BEGIN; DROP EXTENSION dynamic_tables CASCADE');
session_send($reader, "\\set ON_ERROR_STOP 0\n\\set VERBOSITY sqlstate\nSELECT * FROM dynamic_tables._tables()");
wait_until($node, "SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'relation' AND backend_type = 'client backend'");
session_sql($dropper, 'COMMIT');
like(session_output($reader), qr/ERROR:  42P01/, 'a call that waited for DROP EXTENSION gets no internal error');
close_session($_) for $dropper, $reader;

$node->stop;
done_testing();
