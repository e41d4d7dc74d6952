# A database with nothing to maintain holds no replication slot and no process,
# and gets both as soon as it has.  Databases with pipelines leave the server
# some replication slots.
#
# Tags: slow

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);

my $node = configured_node('idle', 'max_replication_slots = 5', 'max_worker_processes = 24', 'max_prepared_transactions = 2');
my $held = q{
	SELECT string_agg(name, ', ' ORDER BY name)
	FROM (SELECT datname || ' ' || substr(backend_type, 16) FROM pg_stat_activity
		  WHERE backend_type ~ '^dynamic_tables (scheduler|capture)'
		  UNION ALL
		  SELECT database || ' slot' FROM pg_replication_slots) AS held (name)};
my $create_total = q{CREATE MATERIALIZED VIEW total WITH (dynamic_tables.target_lag = '100 ms') AS SELECT sum(v) FROM t};
my @databases = map { "db$_" } 1 .. 6;

sub errors_of
{
	my ($statement, $database) = @_;

	return ($node->psql($database, $statement))[2];
}

sub backs_up
{
	my ($name) = @_;

	return $node->command_ok([ qw(pg_basebackup --no-sync --checkpoint fast -D), $node->backup_dir . '/' . Test::More->builder->current_test ], $name);
}

$node->start;
sql($node, 'CREATE EXTENSION dynamic_tables; CREATE TABLE t (v int)', 'template1');
sql($node, "CREATE DATABASE $_") for @databases;
becomes($node, $held, '', 'more databases with the extension than slots hold nothing');
is(sql($node, 'SELECT count(*) FROM dynamic_tables.health()', 'db1'), 0, 'which is no problem');

sql($node, q{SELECT dynamic_tables.create_task('add', 'INSERT INTO t VALUES (1)', schedule => '1 second')}, 'db1');
becomes($node, $held, '', 'a suspended task holds nothing');
sql($node, q{SELECT dynamic_tables.execute_task('add')}, 'db1');
becomes($node, 'SELECT count(*) FROM t', 1, 'but runs when it is asked to', 'db1');
becomes($node, $held, '', 'and then holds nothing again');
sql($node, q{SELECT dynamic_tables.resume_task('add')}, 'db1');
becomes($node, 'SELECT count(*) > 2 FROM t', 't', 'a resumed task follows its schedule', 'db1');
is(sql($node, $held), 'db1 scheduler', 'with a scheduler and no slot');
sql($node, q{SELECT dynamic_tables.suspend_task('add')}, 'db1');

# The transaction has an ID before there is a slot.
sql(
	$node, qq{
	BEGIN;
	INSERT INTO t VALUES (1);
	SELECT dynamic_tables.create_stream('changes', 't');
	INSERT INTO t VALUES (2);
	COMMIT;
	INSERT INTO t VALUES (3)}, 'db2');
is(sql($node, q{SELECT string_agg(v::text, ' ' ORDER BY v) FROM changes}, 'db2'), '2 3', 'a migration can make the first stream');
becomes($node, $held, 'db2 capture, db2 scheduler, db2 slot', 'which keeps a slot');
sql($node, 'DROP VIEW changes', 'db2');
becomes($node, $held, '', 'until it is dropped');

sql($node, "BEGIN; $create_total; ROLLBACK", 'db2');
becomes($node, $held, '', 'a creation that is rolled back leaves nothing');

# COMMIT PREPARED runs none of the extension's code.
sql($node, "BEGIN; $create_total; PREPARE TRANSACTION 'table'", 'db2');
sql($node, q{BEGIN; SELECT dynamic_tables.execute_task('add'); PREPARE TRANSACTION 'task'}, 'db1');
$node->restart;
becomes($node, $held, 'db1 scheduler, db2 capture, db2 scheduler, db2 slot', 'prepared transactions keep their databases served');
my $runs = sql($node, q{SELECT count(*) FROM t; COMMIT PREPARED 'task'}, 'db1');
becomes($node, 'SELECT count(*) FROM t', $runs + 1, 'so that a task runs once its request commits', 'db1');
my $start = sql($node, q{COMMIT PREPARED 'table'; INSERT INTO t VALUES (4); SELECT now()}, 'db2');
becomes_exact($node, 'total', 'and a table is refreshed', 'db2');
is(sql($node, q{SELECT count(*) FROM dynamic_tables.refresh_history() WHERE refresh_action = 'REINITIALIZE'}, 'db2'),
	1, 'with no second load');

is(errors_of($create_total, $_), '', "$_ gets a slot") for qw(db1 db3 db4);
like(errors_of($create_total, 'db5'), qr/WARNING: +no replication slot is free.*max_replication_slots/s,
	'the database that would take the last slot is warned');
backs_up('and pg_basebackup has it');
like(errors_of(q{SELECT dynamic_tables.create_stream('changes', 't')}, 'db5'),
	qr/ERROR: +no replication slot is free/, 'a stream is refused there');
is(sql($node, q{INSERT INTO t VALUES (5); REFRESH MATERIALIZED VIEW total; TABLE total}, 'db5'), 5, 'a table can be refreshed');
sql($node, 'INSERT INTO t VALUES (6)', 'db5');
becomes_exact($node, 'total', 'and is recomputed on schedule', 'db5');
like(sql($node, q{SELECT hint FROM dynamic_tables.health() WHERE code = 'CAPTURE_NO_SLOT'}, 'db5'),
	qr/SET max_replication_slots/, 'health() says why');

sql($node, 'DROP DATABASE db4');
becomes(
	$node, q{INSERT INTO t VALUES (7); SELECT refresh_action <> 'REINITIALIZE' FROM dynamic_tables.refresh('total')},
	't', 'it takes a slot that comes free', 'db5');
is_exact($node, 'total', 'and is exact', 'db5');

$node->stop;
done_testing();
