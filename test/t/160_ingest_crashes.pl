# Killing the loader and the server at random moments leaves each row exactly
# once, in the target or among the dead letters.  INGEST_KILLS sets how often,
# and INGEST_SEED repeats a run's choices.

use strict;
use warnings;

use IPC::Run;
use Test::More;
use Time::HiRes qw(usleep);

use DynamicTables qw(:all);
use PostgreSQL::Test::Utils;

my $kills = $ENV{INGEST_KILLS} // 4;
note 'seed ', srand($ENV{INGEST_SEED} // int rand 1e9);

my $node = start_node('ingest_crashes');
my $directory = PostgreSQL::Test::Utils::tempdir();
my @ingest = (qw(dtctl ingest events --batch-rows 50 -d), $node->connstr('postgres'));
my $rows = 1000 * $kills;

# No key hides a repeat.  The trigger holds the load at a gate, so that it
# cannot end before the test has struck, and draws out each commit.
sql(
	$node, q{
	CREATE TABLE events (id int, value int CHECK (value > 0));
	SELECT dynamic_tables.create_pipe('events', 'events');
	CREATE TABLE gate AS SELECT 0 AS open_to;
	CREATE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM pg_sleep(0.002);
		WHILE NEW.rows_inserted + NEW.rows_rejected > (SELECT open_to FROM public.gate) LOOP
			PERFORM pg_sleep(0.002);
		END LOOP;
		RETURN NULL;
	END $$;
	CREATE TRIGGER gate AFTER UPDATE OF offset_token ON "channels:events" FOR EACH ROW EXECUTE FUNCTION wait_at_gate()});

my $text = join '', map { sprintf qq({"id": %d, "value": %s}\n), $_, $_ % 40 ? 1 : $_ % 80 ? 0 : '"x"' } 1 .. $rows;
my $summary = sprintf "%d rows loaded, %d rejected\n", $rows * 39 / 40, $rows / 40;
append_to_file("$directory/events.jsonl", $text);

# Return at a random moment in the nth part of the load.
sub let_run
{
	my ($part) = @_;
	my $mark = 1000 * $part + 1 + int rand 400;

	sql(
		$node, qq{
		UPDATE gate SET open_to = 1000 * $part + 950;
		DO \$\$ BEGIN
			WHILE coalesce((SELECT max(rows_inserted + rows_rejected) FROM "channels:events"), 0) < $mark LOOP
				PERFORM pg_sleep(0.001);
			END LOOP;
		END \$\$});
	usleep(rand 10_000);
	return;
}

sub finish_and_check
{
	my ($loader, $name) = @_;

	sql($node, "UPDATE gate SET open_to = $rows");
	ok($loader->finish, "$name: the load ends well");
	is( sql(
			$node, q{
			SELECT count(*), count(DISTINCT id), count(*) FILTER (WHERE is_loaded <> (id % 40 <> 0))
			FROM (SELECT id, true FROM events
				  UNION ALL
				  SELECT position, false FROM dynamic_tables.dead_letters
				  WHERE (row_text::jsonb ->> 'id')::int = position) AS seen (id, is_loaded)}),
		"$rows|$rows|0",
		"$name: each row is there once");
	sql($node, 'TRUNCATE events, "channels:events", "dead_letters:events"; UPDATE gate SET open_to = 0');
	return;
}

my ($output, $errors);

sub start_loader
{
	my (@command) = @_;

	return IPC::Run::start(\@command, '>', \$output, '2>', \$errors, IPC::Run::timeout(600));
}

# Half the time, all the server's processes die at once.  Otherwise the loader's
# backend does, and the others follow.
sub crash_server
{
	my ($part) = @_;
	my $backend = sql($node, q{SELECT max(pid) FROM pg_stat_activity WHERE application_name = 'loader'});

	if ($part % 2 && $backend)
	{
		kill 'KILL', $backend;
		$node->poll_query_until('postgres', "SELECT NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid = $backend)")
		  or die 'the server did not recover';
		usleep(10_000) while slurp_file($node->logfile) !~ /PID $backend\) was terminated .* ready to accept/s;
		return;
	}
	$node->stop('immediate');
	$node->start;
	return;
}

$ingest[-1] .= ' application_name=loader';
$node->append_conf('postgresql.conf', 'restart_after_crash = on');
$node->reload;

for my $part (0 .. $kills - 1)
{
	my $loader = start_loader(@ingest, "$directory/events.jsonl");

	let_run($part);
	$loader->signal('KILL');
	$loader->finish;
	crash_server(0) if $part == $kills - 1;
}
finish_and_check(start_loader(@ingest, "$directory/events.jsonl"), 'killed loaders');
like($errors, qr/resuming at line \d{4}/, 'the last one resumed');

# A stream cannot be read again, so this loader must find out what became of its batch.
my $loader = start_loader('sh', '-c', 'cat "$0" | "$@"', "$directory/events.jsonl", @ingest);
for my $part (0 .. $kills - 1)
{
	let_run($part);
	crash_server($part);
}
finish_and_check($loader, 'killed servers');
is($output, $summary, 'and the counts are right');
like($errors, qr/lost the connection/, 'the loader said what happened');

# The batch commits, and the answer never comes: the backend is told to exit while it waits for a standby.
$node->append_conf('postgresql.conf', "synchronous_standby_names = 'absent'\nsynchronous_commit = local");
$node->reload;
sql(
	$node, q{
	CREATE FUNCTION await_standby() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		SET LOCAL synchronous_commit = on;
		RETURN NULL;
	END $$;
	CREATE TRIGGER standby AFTER INSERT ON events FOR EACH ROW WHEN (NEW.id = 501) EXECUTE FUNCTION await_standby();
	UPDATE gate SET open_to = 1000});
$loader = start_loader(@ingest, "$directory/events.jsonl");
wait_until($node, q{SELECT bool_or(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE wait_event = 'SyncRep'});
finish_and_check($loader, 'a lost answer');
is($output, $summary, 'and the batch is counted once');

$node->stop;
done_testing();
