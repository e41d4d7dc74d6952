# A subscription's worker waits for the slot of a promoted standby, as any writer does.
# A shutdown warns of databases whose capture cannot finish, because they take turns.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Faults qw(pid_of);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;

my $publisher = configured_node('gate_publisher');
my $node = start_node('gate_subscriber');
my $warning = qr/cannot capture the last commits of databases that are between turns/;

$publisher->start;
sql($publisher, 'CREATE TABLE t (id int PRIMARY KEY); CREATE PUBLICATION everything FOR TABLE t');
sql(
	$node, qq{
	CREATE TABLE t (id int PRIMARY KEY);
	SELECT dynamic_tables.create_stream('added', 't', append_only => true);
	CREATE SUBSCRIPTION feed CONNECTION '@{[ $publisher->connstr ]} dbname=postgres' PUBLICATION everything WITH (copy_data = false)});
sql($publisher, 'INSERT INTO t VALUES (1)');
becomes($node, 'SELECT id FROM added', 1, 'the stream follows the subscription');

$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('gate_standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
wait_until($node, q{SELECT count(*) = 1 FROM pg_stat_replication WHERE state = 'streaming'});
$node->stop;
unlike(slurp_file($node->logfile), $warning, 'a shutdown with capture running warns of nothing');
sql($publisher, 'INSERT INTO t VALUES (2)');

my $launcher = pid_of($standby, 'launcher');
kill 'STOP', $launcher;
$standby->promote;
wait_until($standby, q{SELECT EXISTS (SELECT FROM pg_stat_activity WHERE backend_type ~ '^logical replication.*worker' AND wait_event = 'Extension')
	OR EXISTS (SELECT FROM t WHERE id = 2)});
kill 'CONT', $launcher;
wait_until($standby, 'SELECT count(*) = 2 FROM t');
is(sql($standby, 'SELECT id FROM added ORDER BY id; SELECT stale FROM dynamic_tables.streams'), "1\n2\nf", 'and misses nothing after a switchover');

sql($standby, 'DROP SUBSCRIPTION feed; CREATE DATABASE second TEMPLATE postgres');
$standby->append_conf('postgresql.conf', "max_worker_processes = 5\nmax_logical_replication_workers = 0");
$standby->restart;
sql($standby, 'TABLE added', $_) for qw(postgres second);
$standby->stop;
like(slurp_file($standby->logfile), $warning, 'a shutdown between turns says what to do before a move');

$publisher->stop;
done_testing();
