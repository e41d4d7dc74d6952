# StreamCopies.pm
#	Streams of each kind, each with a copy that it keeps, for the tests that
#	move their database.

package StreamCopies;

use strict;
use warnings;

use Exporter qw(import);
use Test::More;

use DynamicTables qw(sql);

our @EXPORT_OK = qw($WRITES create_copies catch_up copies_agree);
our %EXPORT_TAGS = (all => \@EXPORT_OK);

# One round of writes.  "inserted" has each row that "items" ever got.
our $WRITES = q{
	WITH new AS (INSERT INTO items (v) VALUES (1), (2) RETURNING *) INSERT INTO inserted TABLE new;
	UPDATE items SET v = v + 1 WHERE id = (SELECT id FROM items ORDER BY id DESC LIMIT 1 FOR UPDATE SKIP LOCKED);
	DELETE FROM items WHERE id = (SELECT id FROM items ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED);
	INSERT INTO parted SELECT nextval('items_id_seq'), 1;
};

# For each stream, what its copy must come to.
my %wanted = (net => 'items', added => 'inserted', of_parts => 'parted', of_join => 'joined', of_idle => 'idle', of_view => 'of_derived');

sub create_copies
{
	my ($node, $database) = @_;

	return sql(
		$node, q{
		CREATE EXTENSION dynamic_tables;
		SET search_path = public, dynamic_tables;
		CREATE TYPE mood AS ENUM ('good');
		CREATE TABLE items (id serial PRIMARY KEY, v int, mood mood DEFAULT 'good', note text DEFAULT repeat('long', 2000));
		CREATE TABLE inserted (LIKE items);
		CREATE TABLE idle (id int, v int);
		CREATE TABLE parted (id int, v int) PARTITION BY HASH (id);
		CREATE TABLE even PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE odd (gone int, v int, id int);
		ALTER TABLE odd DROP gone;
		ALTER TABLE parted ATTACH PARTITION odd FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		INSERT INTO idle VALUES (1, 10), (2, 20);
		CREATE FUNCTION twice(int) RETURNS int IMMUTABLE RETURN 2 * $1;
		CREATE VIEW joined AS SELECT items.id, twice(idle.v) AS v FROM items JOIN idle ON idle.id = items.v;
		SELECT create_dynamic_table('derived', 'SELECT id, v FROM items', 'manual');
		CREATE VIEW of_derived AS SELECT id, v FROM derived WHERE v > 0;
		SELECT create_stream('net', 'items'), create_stream('added', 'items', append_only => true),
			create_stream('of_parts', 'parted'), create_stream('of_join', 'joined'), create_stream('of_idle', 'idle'),
			create_stream('of_view', 'of_derived');
		} . join('', map { "CREATE TABLE ${_}_copy AS SELECT id, v, 1 AS weight FROM $wanted{$_};" } sort keys %wanted), $database);
}

sub changes_of
{
	my ($stream) = @_;

	return qq{SELECT id, v, CASE metadata\$action WHEN 'INSERT' THEN 1 ELSE -1 END FROM $stream};
}

# Consume every stream into its copy.
sub catch_up
{
	my ($node, $database) = @_;

	return sql($node, join('', map { "INSERT INTO ${_}_copy " . changes_of($_) . ';' } sort keys %wanted), $database);
}

# Each copy and its stream's pending changes together come to the source, and no stream is stale.
sub copies_agree
{
	my ($node, $name, $database) = @_;
	my @queries = map {
		"SELECT '$_', id, v FROM (TABLE ${_}_copy UNION ALL @{[ changes_of($_) ]} UNION ALL SELECT id, v, -1 FROM $wanted{$_}) AS sides
		 GROUP BY id, v HAVING sum(weight) <> 0 LIMIT 3;"
	} sort keys %wanted;
	my (undef, $output, $errors) =
	  $node->psql($database // 'postgres', "@queries SELECT name, stale_reason FROM dynamic_tables.streams WHERE stale");
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is("$output$errors", '', "$name: the streams have lost and repeated nothing");
}

1;
