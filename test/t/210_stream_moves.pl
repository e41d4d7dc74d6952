# Streams go on in a copy of their database, in a base backup, in another
# tablespace, after a switchover and after a failover, whatever is written just before and after.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Faults qw(pid_of);
use PostgreSQL::Test::Cluster;
use StreamCopies qw(:all);
use Workload qw(start_writers);

my $node = configured_node('moves', 'max_worker_processes = 24', 'allow_in_place_tablespaces = on', 'autovacuum = off');

# The first statement writes, and the next reads, before the move can have been noticed.
sub goes_on
{
	my ($server, $name, $database) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	sql($server, $WRITES, $database);
	copies_agree($server, $name, $database);
	catch_up($server, $database);
	sql($server, $WRITES, $database);
	return copies_agree($server, "$name, after consuming", $database);
}

$node->start;
create_copies($node);

# The checksums have to follow what is consumed and trimmed, a truncation, and DDL.
sql($node, $WRITES x 20 . 'TRUNCATE parted;' . $WRITES);
catch_up($node);
sql($node, q{SELECT dynamic_tables.refresh('derived')});
wait_until($node, q{SELECT sum(logged_changes) = 0 FROM dynamic_tables.sources WHERE name ~ 'items|even|odd'});
sql($node, 'VACUUM FULL items; ALTER TABLE parted ADD COLUMN later int DEFAULT 7;' . $WRITES x 20);

sql($node, "$WRITES CREATE DATABASE copy TEMPLATE postgres");
goes_on($node, 'a copy', 'copy');

sql($node, "$WRITES \\connect postgres\n CREATE TABLESPACE elsewhere LOCATION ''; ALTER DATABASE copy SET TABLESPACE elsewhere", 'copy');
goes_on($node, 'another tablespace', 'copy');

sql($node, "$WRITES \\connect postgres\n ALTER DATABASE copy IS_TEMPLATE true ALLOW_CONNECTIONS false", 'copy');
wait_until($node, 'SELECT count(*) = 1 FROM pg_replication_slots');
sql($node, 'CREATE DATABASE clone TEMPLATE copy TABLESPACE pg_default');
goes_on($node, 'a copy of a closed template', 'clone');
sql($node, 'DROP DATABASE clone; ALTER DATABASE copy IS_TEMPLATE false; DROP DATABASE copy; DROP TABLESPACE elsewhere');

copies_agree($node, 'the original');
$node->backup('base');
my $recovered = PostgreSQL::Test::Cluster->new('recovered');
$recovered->init_from_backup($node, 'base');
$recovered->start;
goes_on($recovered, 'a base backup');
$recovered->stop;

my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
wait_until($node, q{SELECT count(*) = 1 FROM pg_stat_replication WHERE state = 'streaming'});

my $written = sql($node, 'SELECT count(*) FROM inserted');
my $writers = start_writers($node, "BEGIN; $WRITES COMMIT;", '--client', 2);
wait_until($node, "SELECT count(*) > $written + 100 FROM inserted");
$node->stop;
$writers->{process}->finish;

# This transaction has an ID and a lock on its table by the time that it waits for the slot.
my $session = open_session($standby);
session_sql($session, 'SELECT');
my $launcher = pid_of($standby, 'launcher');
kill 'STOP', $launcher;
$standby->promote;
session_sql($session, 'BEGIN; CREATE TABLE unrelated AS SELECT 1 AS id; INSERT INTO unrelated VALUES (2)');
session_send($session, $WRITES);
becomes($standby, q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'Extension' AND query ~ 'INSERT INTO items' AND pid <> pg_backend_pid()},
	1, q{only a write to a stream's table waits for the slot});
kill 'CONT', $launcher;
is(session_output($session), '', 'and then succeeds');
copies_agree($standby, 'a switchover, beside an open writer');
session_sql($session, 'COMMIT');
close_session($session);
goes_on($standby, 'a switchover');

# Capture is stuck while the last transactions reach a standby, and then the primary fails.
$standby->backup('second');
my $successor = PostgreSQL::Test::Cluster->new('successor');
$successor->init_from_backup($standby, 'second', has_streaming => 1);
$successor->start;

# This transaction keeps the old row versions from being pruned, and then locks capture out.
my $holder = open_session($standby);
session_sql($holder, 'BEGIN; SELECT txid_current()');
$session = open_session($standby);
session_sql($session, "BEGIN; SAVEPOINT early; $WRITES");
sql($standby, q{INSERT INTO parted VALUES (-1, 1); TABLE of_parts});
session_sql($holder, q{ALTER MATERIALIZED VIEW dynamic_tables._sources SET SCHEMA public});
session_sql($session, 'COMMIT');
sql($standby, "$WRITES UPDATE idle SET v = v + 1; BEGIN; $WRITES ROLLBACK;");
$standby->wait_for_catchup($successor, 'replay', $standby->lsn('flush'));
$standby->stop('immediate');
$_->{process}->kill_kill for $session, $holder;
$successor->promote;
is(sql($successor, q{SELECT count(*) > 0 FROM net; SELECT name FROM dynamic_tables.streams WHERE stale}),
	"t\nadded", 'after a failover, only an append-only stream cannot recover what was not captured');
sql($successor, q{SELECT dynamic_tables.create_stream('added', 'items', append_only => true, or_replace => true); TRUNCATE added_copy, inserted});
goes_on($successor, 'a failover');

$successor->stop;
done_testing();
