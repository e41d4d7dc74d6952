# A stream keeps its pending changes when a column of its table gets another
# type or is computed anew.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Faults qw(error_of renew_slot);
use Migrating qw(:all);

my $node = start_node('stream_columns');
my $refused = 'stream "\w+" cannot keep its changes';

# The same commands for a table and for the copy that stream "s" keeps.
sub alter_both
{
	my ($commands) = @_;

	return "ALTER TABLE items $commands; ALTER TABLE s_copy $commands;";
}

sub type_of
{
	my ($column) = @_;

	return sql($node, "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 's'::regclass AND attname = '$column'");
}

prepare_copies($node);
sql(
	$node, q{
	CREATE ROLE reader;
	CREATE TABLE items (id int PRIMARY KEY, name varchar(6), price int, code text);
	INSERT INTO items VALUES (1, 'one', 1, '10'), (2, 'two', 2, '20');
	SELECT follow('s', 'items'), dynamic_tables.create_stream('added', 'items', append_only => true),
		dynamic_tables.create_stream('loaded', 'items', show_initial_rows => true);
	GRANT SELECT (name) ON s TO reader;
	COMMENT ON VIEW s IS 'kept';
	INSERT INTO items VALUES (3, 'three', 3, '30');
	UPDATE items SET price = 5 WHERE id = 1;
	DELETE FROM items WHERE id = 2});

keeps($node, alter_both('ALTER name TYPE varchar(20)') . q{INSERT INTO items VALUES (4, 'a longer name', 4, '40')}, 's', 'a column is widened');
is(type_of('name'), 'character varying(20)', q{and the stream's with it});

keeps($node, alter_both('ALTER id TYPE bigint, ALTER price TYPE numeric(5, 1) USING price * 1.5 + id'), 's', 'two columns are retyped');
is(shown($node, 's'), 'D*(1,one,2.5,10) I*(1,one,8.5,10) D(2,two,5.0,20) I(3,three,7.5,30) I(4,"a longer name",10.0,40)',
	'the pending rows are converted');
is(shown($node, 'added'), 'I(3,three,7.5,30) I(4,"a longer name",10.0,40)', 'as are those of an append-only stream');
is(shown($node, 'loaded'), 'I(1,one,2.5,10) I(2,two,5.0,20)', 'and initial rows');
is(sql($node, q{SELECT has_column_privilege('reader', 's', 'name', 'SELECT'), obj_description('s'::regclass)}), 't|kept', 'grants and comments stay');
like(error_of($node, 'ALTER TABLE items DROP price'), qr/view s depends on column price/, 'the stream depends on the column again');
sql($node, q{SELECT catch_up('s'); CREATE TABLE sink AS TABLE loaded});
is(shown($node, 'loaded'), 'D*(1,one,2.5,10) I*(1,one,8.5,10) D(2,two,5.0,20) I(3,three,7.5,30) I(4,"a longer name",10.0,40)',
	'the changes follow the initial rows');
sql($node, 'DROP VIEW loaded; DROP TABLE sink; CREATE TABLE sink AS TABLE added');

keeps(
	$node, q{BEGIN; INSERT INTO items VALUES (5, 'five', 5, '50'), (6, 'six', 6, '60'); UPDATE items SET code = '51' WHERE id = 5;
	DELETE FROM items WHERE id IN (3, 6); SAVEPOINT p; INSERT INTO items VALUES (99); ROLLBACK TO p;}
	  . alter_both('ALTER code TYPE int USING code::int')
	  . q{INSERT INTO items VALUES (7, 'seven', 7, 70);}
	  . alter_both('ALTER code TYPE text')
	  . alter_both('ALTER price TYPE int')
	  . q{INSERT INTO items VALUES (8, 'eight', 8, '80'); COMMIT},
	's', 'a transaction writes before, between and after its statements');
is(shown($node, 'added'), 'I(5,five,5,50) I(6,six,6,60) I(7,seven,7,70) I(8,eight,8,80)', 'an append-only stream has its rows as they were inserted');
sql($node, 'DROP VIEW added');

sql($node, q{UPDATE items SET code = 'none' WHERE id = 8; SELECT catch_up('s'); DELETE FROM items WHERE id = 8});
my $to_int = 'ALTER code TYPE int USING code::int';
refuses($node, "ALTER TABLE items $to_int", 's', qr/$refused.*"none".*lock the table, consume the stream/s, 'a pending value has no conversion');
refuses($node, 'ALTER TABLE items ALTER price TYPE float USING random()', 's', qr/$refused.*volatile/s, 'a conversion is volatile');
sql($node, 'ALTER TABLE items ADD later int');
refuses($node, 'ALTER TABLE items ALTER price TYPE bigint USING later', 's', qr/$refused.*rows lack/s, 'or reads a column that the stream lacks');
refuses($node, 'ALTER TABLE items ALTER code TYPE int', 's', qr/cannot be cast automatically/, 'PostgreSQL reports a missing cast');
refuses($node, "BEGIN; TRUNCATE items; ALTER TABLE items $to_int", 's', qr/$refused.*transaction of its own/s, 'the transaction has truncated the table');
refuses($node, "BEGIN; CREATE VIEW over AS TABLE s; ALTER TABLE items $to_int", 's', qr/view over depends on it/, 'a view reads the stream');
keeps(
	$node, qq{BEGIN; LOCK items; SELECT catch_up('s'); ALTER TABLE items $to_int;
	DELETE FROM s_copy WHERE id = 8; ALTER TABLE s_copy $to_int; SELECT catch_up('s'); COMMIT}, 's', 'the hint works');

my $session = open_session($node);
session_sql($session, q{BEGIN; UPDATE items SET price = 0 WHERE id = 1; SELECT catch_up('s');});
sql($node, q{INSERT INTO items VALUES (9, 'nine', 9, 90)});
session_sql($session, alter_both('ALTER price TYPE bigint') . 'COMMIT;');
close_session($session);
is(shown($node, 's'), 'I*(1,one,0,10) D*(1,one,9,10) I(9,nine,9,90)',
	'a transaction that has consumed keeps what was committed since');

keeps($node, 'BEGIN; ALTER TABLE items ADD number serial;' . alter_both('ALTER price TYPE numeric') . 'COMMIT', 's', 'the table was rewritten just before');
sql($node, 'ALTER TABLE items RENAME code TO label; ALTER TABLE items ALTER label TYPE text');
is(type_of('code'), 'text', 'the stream keeps its own name for a column');

sql(
	$node, q{
	CREATE TABLE events (day int, v int) PARTITION BY LIST (day);
	CREATE TABLE day1 (v int, day int);
	ALTER TABLE events ATTACH PARTITION day1 FOR VALUES IN (1);
	CREATE TABLE day2 PARTITION OF events FOR VALUES IN (2);
	INSERT INTO events VALUES (1, 1), (2, 2);
	SELECT dynamic_tables.create_stream('whole', 'events'), dynamic_tables.create_stream('part', 'day1');
	UPDATE events SET v = v + 10;
	ALTER TABLE events DETACH PARTITION day2;
	ALTER TABLE events ALTER v TYPE text USING day || ':' || v});
is(shown($node, 'whole') . ' / ' . shown($node, 'part'), 'D*(1,1:1) I*(1,1:11) D(2,2:2) / D*(1:1,1) I*(1:11,1)',
	'keyless streams on a partitioned table and on its partition keep their updates');

sql(
	$node, q{
	CREATE TABLE audited (id int PRIMARY KEY, n int);
	SELECT dynamic_tables.create_stream('trail', 'audited', every_change => true);
	INSERT INTO audited VALUES (1, 1);
	UPDATE audited SET n = 2;
	ALTER TABLE audited ALTER n TYPE text USING '#' || n;
	DELETE FROM audited});
is(sql($node, q{SELECT string_agg(left(metadata$action, 1) || n, ' ' ORDER BY metadata$sequence), count(metadata$commit_time) FROM trail}),
	'I#1 D#1 I#2 D#2|4', 'every change keeps its place and its time');
refuses($node, 'BEGIN; INSERT INTO audited VALUES (2); ALTER TABLE audited ALTER id TYPE bigint', 'trail', qr/$refused.*every change/s,
	'which those of the same transaction do not have yet');

# The conversion is the statement's, and must not get the rights of the stream's owner.
sql(
	$node, q{
	CREATE ROLE migrator;
	CREATE TABLE theirs (who text, n text);
	ALTER TABLE theirs OWNER TO migrator;
	GRANT CREATE ON SCHEMA public TO migrator;
	SELECT dynamic_tables.create_stream('watch', 'theirs');
	INSERT INTO theirs VALUES ('nobody', '1');
	SET ROLE migrator;
	ALTER TABLE theirs ALTER who TYPE name USING current_user, ALTER n TYPE int USING n::int});
is(shown($node, 'watch'), 'I(migrator,1)', q{a conversion runs as the statement's role});
refuses($node, 'SET ROLE reader; ALTER TABLE theirs ALTER n TYPE bigint', 'watch', qr/must be owner/, 'which must own the table');

sql(
	$node, q{
	CREATE TABLE sums (id int PRIMARY KEY, half int GENERATED ALWAYS AS (id / 2.0) STORED);
	INSERT INTO sums VALUES (1);
	SELECT follow('halves', 'sums');
	INSERT INTO sums VALUES (3)});
keeps($node, 'ALTER TABLE sums ALTER half TYPE numeric(3, 1); ALTER TABLE halves_copy ALTER half TYPE numeric(3, 1)', 'halves', 'a generated column is retyped');

renew_slot($node, 'anchor');
keeps($node, 'INSERT INTO sums VALUES (5)', 'halves', 'the checksum that a migration leaves carries the stream to a new slot');

SKIP:
{
	skip 'SET EXPRESSION came with PostgreSQL 17', 1 if sql($node, 'SHOW server_version_num') < 170_000;
	sql($node, q{CREATE VIEW large AS SELECT half FROM sums WHERE half > 1; SELECT follow('of_large', 'large')});
	keeps($node, 'BEGIN; INSERT INTO sums VALUES (4); ALTER TABLE sums ALTER half SET EXPRESSION AS (id * 2); COMMIT', 'halves of_large', 'or computed anew');
}

SKIP:
{
	skip 'virtual columns came with PostgreSQL 18', 1 if sql($node, 'SHOW server_version_num') < 180_000;
	sql(
		$node, q{CREATE TABLE plain (id int, twice int GENERATED ALWAYS AS (id * 2) VIRTUAL);
		SELECT dynamic_tables.create_stream('of_plain', 'plain'); INSERT INTO plain VALUES (1)});
	refuses($node, 'ALTER TABLE plain ALTER twice SET EXPRESSION AS (id * 3)', 'of_plain', qr/$refused.*virtual/s, 'a virtual column has no old values');
}

$node->stop;
done_testing();
