# What a checksum cannot show is still a gap: changes that a TRUNCATE follows, and
# rows that came and went.  Joins and initial rows are delivered up to a gap.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);

my $node = start_node('gap_cases', 'max_prepared_transactions = 4', 'autovacuum = off', 'wal_keep_size = 64MB', 'max_worker_processes = 16');

sub without_library
{
	my ($statements) = @_;

	# Capture must be running if it is to finish the log.
	sql($node, q{SELECT dynamic_tables.stream_has_data('of_bystander'); ALTER SYSTEM SET shared_preload_libraries = 'plpgsql'});
	$node->restart;
	sql($node, "$statements; ALTER SYSTEM RESET shared_preload_libraries");
	return $node->restart;
}

# The stream's rows, or "gap".  A true $consumes consumes them.
sub rows_of
{
	my ($stream, $consumes, $database) = @_;
	my $rows = "SELECT string_agg(id || ':' || v || left(metadata\$action, 1), ' ' ORDER BY id, metadata\$action) FROM $stream";
	my (undef, $output, $errors) = $node->psql($database // 'postgres', $consumes ? "CREATE TEMP TABLE taken AS $rows; TABLE taken" : $rows);

	return $errors =~ /is stale.*resume_stream/s ? 'gap' : "$output$errors";
}

my @tables = qw(emptied intact early spanning bystander rewritten forgotten copied facts kinds listed clashing);

sql(
	$node, join('', map { "CREATE TABLE $_ (id int PRIMARY KEY, v int DEFAULT 0); INSERT INTO $_ VALUES (0);" } @tables) . q{
	SET search_path = public, dynamic_tables;
	CREATE VIEW pairs AS SELECT facts.id, kinds.v FROM facts JOIN kinds ON kinds.id = facts.v;
	SELECT create_stream('of_' || name, name) FROM unnest('{emptied,intact,pairs}'::text[]) AS name;
	SELECT create_stream('of_' || name, name, append_only => true) FROM unnest('{early,spanning,bystander,rewritten,forgotten,copied}'::text[]) AS name;
	SELECT create_stream('of_' || name, name, append_only => true, show_initial_rows => true) FROM unnest('{listed,clashing}'::text[]) AS name;
	SELECT create_stream('history', 'listed', every_change => true, show_initial_rows => true);
	INSERT INTO facts VALUES (1); INSERT INTO listed VALUES (1); INSERT INTO clashing VALUES (1)});

without_library('INSERT INTO copied VALUES (1); DELETE FROM copied WHERE id = 1; CREATE DATABASE copy TEMPLATE postgres');
is(rows_of('of_copied', 0, 'copy'), 'gap', 'a copy notices a row that came and went after capture had finished the log');
is(rows_of('of_bystander', 0, 'copy'), '', 'in that table alone');

# No other database may ask for a turn from here on.
sql($node, 'DROP DATABASE copy; ALTER DATABASE template1 ALLOW_CONNECTIONS false');

sql(
	$node, q{
	CREATE TABLE popular (id int, v text);
	SELECT dynamic_tables.create_stream('reader_' || i, 'popular') FROM generate_series(1, 8) AS i;
	INSERT INTO popular SELECT i, repeat('x', 1000) FROM generate_series(1, 2000) AS i;}
	  . join('', map { "CREATE TEMP TABLE read_$_ AS SELECT count(*) FROM reader_$_;" } 1 .. 8));
becomes($node, q{SELECT n_tup_upd >= 8 * 6 FROM pg_stat_all_tables WHERE relname = '_checksums'},
	't', 'the scheduler trims a log with many checksums in small steps');

# Lose the slot, run statements that nothing captures, and then others before a worker can take the streams up.
sub break_between
{
	my ($during, $after) = @_;

	without_library(
		"SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots; $during;
		ALTER SYSTEM SET max_worker_processes = 3; ALTER SYSTEM SET max_logical_replication_workers = 0");

	# With so few processes, this raises an error until capture is running.
	$node->poll_query_until('postgres', q{SELECT dynamic_tables.stream_has_data('of_bystander') IS NOT NULL}) or die "capture did not start\n";
	sql($node, "$after; ALTER SYSTEM RESET max_worker_processes");
	$node->restart;
	return sql($node, 'TABLE dynamic_tables.streams');
}

sub prepare_passing_row
{
	my ($table) = @_;

	return sql($node, "BEGIN; SAVEPOINT part; INSERT INTO $table VALUES (1); DELETE FROM $table WHERE id = 1; PREPARE TRANSACTION '$table'");
}

break_between(
	q{DELETE FROM emptied; INSERT INTO rewritten VALUES (1); DELETE FROM rewritten WHERE id = 1;
	INSERT INTO facts VALUES (2); INSERT INTO listed VALUES (2); DELETE FROM facts WHERE id = 0; DELETE FROM clashing WHERE id = 1;
	VACUUM emptied, facts}, 'TRUNCATE emptied, intact; VACUUM FULL rewritten');
is(rows_of('of_emptied'), 'gap', 'a TRUNCATE does not hide a missed delete');
is(rows_of('reader_1'), '', 'checksums agree after those steps');
is(rows_of('of_intact'), '0:0D', 'nor does it make a gap where nothing was missed');
is(rows_of('of_rewritten'), 'gap', 'a rewrite does not hide a row that came and went');

sql($node, 'INSERT INTO facts VALUES (3); UPDATE kinds SET v = 7; INSERT INTO listed VALUES (3)');
is(rows_of('of_pairs', 1), '1:0I', 'a join delivers its rows as they were before the gap');
is(rows_of('of_pairs'), 'gap', 'and then reports it');
sql($node, q{SELECT dynamic_tables.resume_stream('of_pairs')});
is(rows_of('of_pairs'), '1:0D 1:7I 2:0D 2:7I 3:7I', 'and goes on with the rest');

for my $stream (qw(of_listed history))
{
	is(join(', ', map { rows_of($stream, 1) } 1 .. 3), '0:0I 2:0I, 1:0I, gap', "$stream delivers initial rows, then what was captured, then the gap");
	sql($node, "SELECT dynamic_tables.resume_stream('$stream')");
	is(rows_of($stream), '3:0I', 'and goes on with the rest');
}

is(rows_of('of_clashing'), 'gap', 'initial rows that contradict the captured changes are held back');
sql($node, q{SELECT dynamic_tables.resume_stream('of_clashing')});
is(join(', ', map { rows_of('of_clashing', 1) } 1 .. 2), '0:0I, 1:0I', 'and an append-only stream shows no delete for them');

prepare_passing_row($_) for qw(early spanning);
break_between(q{COMMIT PREPARED 'early'}, q{COMMIT PREPARED 'spanning'});
is(rows_of('of_early'), 'gap', 'a transaction that wrote before the log ended, and committed in the break, is a gap');
is(rows_of('of_spanning'), 'gap', 'and so is one that committed after the break');
is(rows_of('of_bystander'), '', 'but not for another table');

prepare_passing_row('forgotten');
sql($node, 'ALTER SYSTEM SET wal_keep_size = 0');
break_between(q{COMMIT PREPARED 'forgotten';} . 'SELECT pg_switch_wal(); CHECKPOINT;' x 2, 'SELECT');
is(rows_of('of_forgotten'), 'gap', 'such a transaction is a gap too where the WAL with its commit is gone');

$node->stop;
done_testing();
