# A stream that has missed changes first shows what it has, then says so, and
# goes on when it is told to.  One that has missed nothing just goes on.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Faults qw(error_of);

my $node = start_node('real_gaps', 'max_prepared_transactions = 2', 'autovacuum = off');
my $stale = q{SELECT string_agg(name, ' ' ORDER BY name) FROM dynamic_tables.streams WHERE stale};

# Run statements that nothing captures, after the slot is lost.
sub without_slot
{
	my ($statements) = @_;

	sql($node, q{ALTER SYSTEM SET shared_preload_libraries = 'plpgsql'});
	$node->restart;
	sql($node, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots; $statements; ALTER SYSTEM RESET shared_preload_libraries");
	$node->restart;
	return sql($node, q{SELECT dynamic_tables.stream_has_data('of_quiet')});
}

sub rows_of
{
	my ($stream) = @_;

	return sql($node, "SELECT string_agg(id || left(metadata\$action, 1), ' ' ORDER BY id, metadata\$action) FROM $stream");
}

sub resume_all
{
	return sql($node, 'SELECT dynamic_tables.resume_stream(name) FROM dynamic_tables.streams WHERE stale');
}

sql(
	$node, q{
	SET search_path = public, dynamic_tables;
	CREATE TABLE t (id int PRIMARY KEY, v int DEFAULT 0);
	CREATE TABLE quiet (id int);
	CREATE TABLE sink (id int);
	CREATE TABLE task_sink (id int);
	INSERT INTO quiet VALUES (0);
	CREATE VIEW pairs AS SELECT t.id FROM t JOIN quiet ON quiet.id = t.v;
	SELECT create_stream('net', 't'), create_stream('added', 't', append_only => true), create_stream('of_pairs', 'pairs'),
		create_stream('whole', 't', show_initial_rows => true), create_stream('for_task', 't'),
		create_stream('of_quiet', 'quiet', append_only => true);
	SELECT create_task('load', 'INSERT INTO task_sink SELECT id FROM for_task', condition => $$system$stream_has_data('for_task')$$);
	INSERT INTO t VALUES (1), (2)});

is(without_slot('INSERT INTO sink VALUES (0)'), 'f', 'an empty stream stays empty without its slot');
is(sql($node, $stale) . rows_of('net') . ', ' . rows_of('added'), '1I 2I, 1I 2I', 'and the others go on, as their tables were not written');

# The vacuum leaves nothing from which to recover the delete.
without_slot('INSERT INTO t VALUES (3); DELETE FROM t WHERE id = 1; VACUUM t');
is(rows_of('whole'), '2I 3I', 'initial rows that were not consumed close a gap');
sql($node, 'INSERT INTO t VALUES (4)');
is(sql($node, $stale), 'added for_task net of_pairs', 'after a real gap, the view names the streams that have it');
becomes($node, q{SELECT severity, message, hint ~ 'resume_stream\(''public.net''\)' FROM dynamic_tables.health() WHERE object = 'public.net'},
	'ERROR|the stream is stale: change capture lost its replication slot, and "t" was changed meanwhile|t', 'and so does health()');
is(rows_of('net') . ', ' . rows_of('added'), '1I 2I, 1I 2I', 'they show what came before the gap');
is(rows_of('of_pairs'), '1I 2I', 'and so does a join');

sql($node, q{SELECT dynamic_tables.resume_task('load')});
becomes($node, 'SELECT id FROM task_sink ORDER BY id', "1\n2", 'a triggered task gets what was captured');
sql($node, q{SELECT dynamic_tables.suspend_task('load')});

sql($node, 'INSERT INTO sink SELECT id FROM net; INSERT INTO sink SELECT id FROM whole; INSERT INTO t VALUES (5)');
my $error = error_of($node, 'TABLE net');
like($error, qr/stream "net" is stale: .*"t" was changed meanwhile/, 'once that is consumed, reading says that there is a gap');
like(error_of($node, q{CREATE ROLE other; SET ROLE other; SELECT dynamic_tables.resume_stream('net')}),
	qr/must be owner/, 'which only the owner can accept');
sql($node, ($error =~ /run (SELECT dynamic_tables.resume_stream\(.*?\))/)[0]);
is(rows_of('net') . ', ' . rows_of('whole'), '4I 5I, 4I 5I', 'the hint brings all that was captured since');
resume_all();
is(rows_of('added'), '1I 2I 4I 5I', 'resuming early loses nothing either');

# New checksums are made in the background.
sql($node, 'CREATE EXTENSION pgstattuple');
wait_until($node, q{SELECT tuple_count = 7 FROM pgstattuple('dynamic_tables._checksums')});
without_slot('INSERT INTO t VALUES (6); DELETE FROM t WHERE id = 6; VACUUM t');
is(sql($node, $stale), 'added', 'a row that came and went is a gap for an append-only stream alone');
resume_all();

wait_until($node, q{SELECT tuple_count = 7 FROM pgstattuple('dynamic_tables._checksums')});
without_slot('INSERT INTO t VALUES (7); DELETE FROM t WHERE id = 7;' . 'SELECT pg_switch_wal(); CHECKPOINT;' x 2);
like(sql($node, q{SELECT stale_reason FROM dynamic_tables.streams WHERE name = 'added'}),
	qr/may have had rows that came and went/, 'also where the WAL is gone');
resume_all();

wait_until($node, q{SELECT tuple_count = 7 FROM pgstattuple('dynamic_tables._checksums')});
sql($node, q{INSERT INTO sink SELECT id FROM net; INSERT INTO t VALUES (8); BEGIN; INSERT INTO t VALUES (9); PREPARE TRANSACTION 'open'});
without_slot('SELECT');
like(sql($node, q{SELECT stale_reason FROM dynamic_tables.streams WHERE name = 'net'}),
	qr/had a writer that was open/, 'a transaction that wrote before the new slot makes a gap');
sql($node, q{COMMIT PREPARED 'open'; INSERT INTO t VALUES (10)});
resume_all();
is(rows_of('net'), '8I 10I', 'past which the stream goes on too');

$node->stop;
done_testing();
