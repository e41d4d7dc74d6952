# A stream compares keys as its source's index does, so respelling a key is an
# update, and keys that the index tells apart never share a row ID.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);

my $node = start_node('keys', q{search_path = 'public, dynamic_tables'}, 'client_min_messages = warning');
my $has_icu = sql($node, q{SELECT count(*) > 0 FROM pg_collation WHERE collprovider = 'i'}) eq 't';

sql(
	$node, q{
	CREATE EXTENSION citext;
	CREATE DOMAIN amount AS numeric;
	CREATE FUNCTION abs_order(int, int) RETURNS int IMMUTABLE RETURN btint4cmp(abs($1), abs($2));
	CREATE FUNCTION abs_less(int, int) RETURNS bool IMMUTABLE RETURN abs($1) < abs($2);
	CREATE FUNCTION abs_equal(int, int) RETURNS bool IMMUTABLE RETURN abs($1) = abs($2);
	CREATE OPERATOR |<| (FUNCTION = abs_less, LEFTARG = int, RIGHTARG = int);
	CREATE OPERATOR |=| (FUNCTION = abs_equal, LEFTARG = int, RIGHTARG = int);
	CREATE OPERATOR CLASS abs_ops FOR TYPE int USING btree AS OPERATOR 1 |<|, OPERATOR 3 |=|, FUNCTION 1 abs_order(int, int)});
sql($node, q{CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)}) if $has_icu;

# Make a table with the key $old, and streams on it, and update the key to $new.
sub respell
{
	my ($type, $index, $old, $new) = @_;

	return sql(
		$node, qq{
		DROP TABLE IF EXISTS t, first CASCADE;
		CREATE TABLE t (n int NOT NULL DEFAULT 1, k $type NOT NULL);
		CREATE UNIQUE INDEX ON t (k $index, n);
		SELECT create_stream('s', 't', collapse_updates => true), create_stream('every', 't', collapse_updates => true, every_change => true);
		INSERT INTO t (k) VALUES ('$old');
		CREATE TABLE first AS SELECT s.metadata\$row_id AS id FROM s, every;
		UPDATE t SET k = '$new'});
}

sub actions
{
	my ($stream) = @_;

	return sql($node, qq{SELECT string_agg(metadata\$action || ' ' || (metadata\$row_id = id), ', ' ORDER BY metadata\$action) FROM $stream, first});
}

# The last member tells whether the ID outlasts the consumption of the update.
for my $case (
	[ 'citext', '', 'Ann', 'ann', 1 ],
	[ 'amount', '', '1.0', '1.00', 1 ],
	[ 'float8', '', '-0', '0', 1 ],
	[ 'bpchar', '', 'a ', 'a', 1 ],
	[ 'interval', '', '1 day', '24 hours', 1 ],
	[ 'jsonb', '', '[1.0]', '[1]', 0 ],
	[ 'int', 'abs_ops', '1', '-1', 0 ],
	$has_icu ? ([ 'text COLLATE nocase', '', 'Ann', 'ann', 1 ], [ 'text', 'COLLATE nocase', 'Ann', 'ann', 0 ]) : ())
{
	my ($type, $index, $old, $new, $keeps_id) = @{$case};

	respell($type, $index, $old, $new);
	is(actions('s') . '; ' . actions('every'), 'UPDATE true; UPDATE true', "$type $index: $old to $new is an update");
	next if !$keeps_id;
	sql($node, 'CREATE TEMP TABLE discarded AS TABLE s; DELETE FROM t');
	is(actions('s'), 'DELETE true', 'and the row keeps its ID');
}

for my $case ([ 'numeric', '', '1', '-1' ], [ 'jsonb', '', '[1]', '[-1]' ], [ 'citext', 'text_ops', 'Ann', 'ann' ],
	$has_icu ? [ 'text COLLATE nocase', 'COLLATE "C"', 'Ann', 'ann' ] : ())
{
	respell(@{$case});
	is(actions('s') . '; ' . actions('every'), 'DELETE true, INSERT false; DELETE true, INSERT false', "@{$case}: these keys differ");
}

# The label of a stream that version 0.1.0 made.
respell('citext', '', 'Ann', 'ann');
sql($node, q{UPDATE pg_seclabel SET label = label::jsonb - 'stream.folded_key' WHERE objoid = 's'::regclass});
sql($node, q{CREATE TABLE bytes (k text, n int, PRIMARY KEY (k, n)); SELECT create_stream('of_bytes', 'bytes'); INSERT INTO bytes VALUES ('Ann', 1)});
is(sql($node, q{SELECT s.metadata$action, s.metadata$row_id = b.metadata$row_id FROM s, of_bytes AS b}),
	'UPDATE|t', 'an older stream gets the update too, and goes on hashing the bytes');

# The manual's MERGE, on more rows than fit in memory, through a view.
sql(
	$node, q{
	CREATE TABLE members (email citext PRIMARY KEY, n int);
	INSERT INTO members SELECT 'Member' || i, i FROM generate_series(1, 5000) AS i;
	CREATE VIEW listed AS TABLE members;
	CREATE TABLE copy AS TABLE members;
	SELECT create_stream('to_copy', 'listed', collapse_updates => true);
	UPDATE members SET email = lower(email) WHERE n % 3 = 0;
	UPDATE members SET email = email || 'x' WHERE n % 3 = 1;
	SET work_mem = '64kB';
	MERGE INTO copy USING to_copy AS s ON copy.email = s.email
	WHEN MATCHED AND metadata$action = 'DELETE' THEN DELETE
	WHEN MATCHED THEN UPDATE SET email = s.email, n = s.n
	WHEN NOT MATCHED AND metadata$action = 'INSERT' THEN INSERT VALUES (s.email, s.n)});
is(difference($node, 'copy', 'TABLE members'), '', 'MERGE keeps a copy');

$node->stop;
done_testing();
