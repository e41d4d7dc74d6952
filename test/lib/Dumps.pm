# Dumps.pm
#	A database with streams of every kind, and the checks that they came
#	through a dump.

package Dumps;

use strict;
use warnings;

use Exporter qw(import);
use IPC::Run;
use Test::More;

use DynamicTables qw(sql);

our @EXPORT_OK = qw(create_streams write_tables stream_rows unexplained consume_streams run_program);
our %EXPORT_TAGS = (all => \@EXPORT_OK);

# Each stream, with its source and further arguments.
my %streams = (
	of_table => ['orders'],
	of_keyless => ['notes'],
	of_partitions => ['events'],
	of_join => ['placed'],
	of_dynamic => ['totals'],
	of_both => ['named_totals'],
	of_idle => ['idle'],
	appended => [ 'events', 'append_only => true' ],
	history => [ 'events', 'every_change => true' ],
	collapsed => [ 'orders', 'collapse_updates => true' ],
	initial => [ 'orders', 'show_initial_rows => true' ],
	initial_join => [ 'placed', 'show_initial_rows => true' ]);

# Those for which a copy of the source, and the stream's rows, must add up to the source.
my @copied = grep { /^of_/ } sort keys %streams;

# A dropped column and enum labels out of order give the restored objects other numbers.
sub create_streams
{
	my ($node, $database) = @_;

	sql(
		$node, q{
		CREATE TYPE state AS ENUM ('new', 'paid');
		ALTER TYPE state ADD VALUE 'held' BEFORE 'paid';
		CREATE DOMAIN price AS numeric;
		CREATE TYPE place AS (city text, states state[]);
		CREATE TABLE customers (gone int, id int PRIMARY KEY, name text, secret text);
		CREATE TABLE orders (id int PRIMARY KEY, gone int, customer int, state state, amount price, ratio float8,
							 due timestamptz, span interval, tags text[], document json, raw bytea, place place);
		ALTER TABLE customers DROP gone;
		ALTER TABLE orders DROP gone;
		CREATE TYPE states AS RANGE (subtype = state);
		CREATE TABLE notes (number int, line text, state state DEFAULT 'held', places place[] DEFAULT '{"(a,{paid})"}',
							prices price[] DEFAULT '{1}', way states DEFAULT '[new,paid)');
		CREATE TABLE idle (id int);
		CREATE TABLE events (id int, day int) PARTITION BY RANGE (day);
		CREATE TABLE events_1 PARTITION OF events FOR VALUES FROM (0) TO (10);
		CREATE TABLE events_2 (day int, id int);
		ALTER TABLE events ATTACH PARTITION events_2 FOR VALUES FROM (10) TO (20);
		CREATE TABLE events_3 PARTITION OF events FOR VALUES FROM (20) TO (30);
		INSERT INTO customers SELECT i, 'c' || i FROM generate_series(1, 5) AS i;
		INSERT INTO orders SELECT i, i % 5 + 1, 'new', i * 1.50 FROM generate_series(1, 40) AS i;
		INSERT INTO notes SELECT i, 'note' FROM generate_series(1, 9) AS i;
		INSERT INTO events SELECT i, i FROM generate_series(1, 29) AS i;
		CREATE VIEW placed AS SELECT o.id, name, state, amount FROM orders AS o JOIN customers AS c ON c.id = customer;
		CREATE MATERIALIZED VIEW totals WITH (dynamic_tables.target_lag = 'manual') AS
			SELECT customer, sum(amount) FROM orders GROUP BY customer;
		CREATE VIEW named_totals AS SELECT name, sum FROM totals JOIN customers ON id = customer}, $database);
	sql($node, join(';', map { "SELECT dynamic_tables.create_stream(@{[ join ', ', qq{'$_', '$streams{$_}[0]'}, $streams{$_}[1] // () ]})" } sort keys %streams), $database);
	sql($node, join(';', map { "CREATE TABLE ${_}_copy AS SELECT source::text AS image, 1 AS weight FROM $streams{$_}[0] AS source" } @copied), $database);
	write_tables($node, 1, $database);
	return sql(
		$node, q{
		ALTER TABLE events DETACH PARTITION events_3;
		ALTER TABLE customers ADD added int;
		UPDATE orders SET amount = -1 WHERE id = 7;
		UPDATE orders SET amount = 7 WHERE id = 7;
		DELETE FROM orders WHERE id = 8;
		SELECT dynamic_tables.refresh('totals')}, $database);
}

# Change every table but "idle".  Each round, from 1 to 5, changes other rows.
sub write_tables
{
	my ($node, $round, $database) = @_;

	return sql(
		$node, q{
		UPDATE orders SET state = 'held', amount = amount + 0.010 WHERE id % 10 = ROUND;
		INSERT INTO orders VALUES (100 + ROUND, 1, 'paid', 1, 0.1::float8 + 0.2, '2020-01-02 03:04:05.678+09', '-1 day 2 hours',
								   ARRAY['a"b', NULL, 'NULL'], '{"a":  1}', '\x005c', ROW(E'tab\t\\\\ \n é', '{held}'));
		DELETE FROM orders WHERE id = 20 + ROUND;
		UPDATE customers SET name = name || '+' WHERE id = ROUND;
		UPDATE notes SET line = '' WHERE number = ROUND;
		INSERT INTO notes VALUES (NULL, NULL), (NULL, NULL), (100 + ROUND, repeat(md5('ROUND'), 9000));
		INSERT INTO events VALUES (100 + ROUND, 5);
		UPDATE events SET day = 15 WHERE id = ROUND} =~ s/ROUND/$round/gr, $database);
}

# All that the streams show, with their metadata.
sub stream_rows
{
	my ($node, $database) = @_;

	return sql($node, join(';', map { "SELECT '$_', left(s::text, 300), md5(s::text) FROM $_ AS s ORDER BY 2, 3" } sort keys %streams), $database);
}

# The rows of a stream as the text of its source's rows, each with a weight.
sub weighted
{
	my ($stream) = @_;

	return qq{
		SELECT jsonb_populate_record(NULL::$streams{$stream}[0], to_jsonb(s))::text, CASE metadata\$action WHEN 'INSERT' THEN 1 ELSE -1 END
		FROM $stream AS s};
}

# The rows by which a copy and its stream differ from the source.
sub unexplained
{
	my ($node, $database) = @_;

	return sql(
		$node, join(';', map { qq{
			SELECT '$_', left(image, 200), sum(weight)
			FROM (TABLE ${_}_copy UNION ALL @{[ weighted($_) ]}
				  UNION ALL SELECT jsonb_populate_record(NULL::$streams{$_}[0], to_jsonb(s))::text, -1 FROM $streams{$_}[0] AS s) AS sides
			GROUP BY image HAVING sum(weight) <> 0} } @copied), $database);
}

sub consume_streams
{
	my ($node, $database) = @_;

	sql($node, join(';', map { "INSERT INTO ${_}_copy " . weighted($_) } @copied), $database);
	return sql($node, join(';', map { "CREATE TEMP TABLE taken_$_ AS TABLE $_" } grep { !/^of_/ } sort keys %streams), $database);
}

# Run a program, and return what it wrote to its standard error, with its exit status unless that is 0.
sub run_program
{
	my (@command) = @_;
	my $succeeded = IPC::Run::run(\@command, '>', \my $output, '2>', \my $errors);

	return $errors . ($succeeded ? '' : "exit status $?");
}

1;
