# Writing the result: rows match by image, whatever the key, and users' indexes
# of every kind stay right.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Refreshes qw(start_capture create_statement);

my $node = start_node('result', 'autovacuum = off', 'jit = off', 'work_mem = 64kB');
start_capture($node);
sql($node, 'CREATE EXTENSION amcheck');

# Refresh a table, and return the action and its counts of rows inserted,
# updated in place, deleted and read.
sub refresh
{
	my ($table) = @_;
	my %outcome;

	@outcome{qw(action inserted hot deleted read)} = split /[|\n]/, sql(
		$node, qq{
		BEGIN;
		SELECT refresh_action FROM dynamic_tables.refresh('$table');
		SELECT n_tup_ins, n_tup_hot_upd, n_tup_del, seq_tup_read + coalesce(idx_tup_fetch, 0)
		FROM pg_stat_xact_user_tables WHERE relid = '$table'::regclass;
		COMMIT});
	return \%outcome;
}

# Make a change, and assert that a table follows it incrementally.
sub follows
{
	my ($table, $change, $name) = @_;

	sql($node, $change);
	my $outcome = refresh($table);
	is("$outcome->{action} " . difference($node, $table), 'INCREMENTAL ', $name);
	return $outcome;
}

sub our_index
{
	my ($table) = @_;

	return sql($node, "SELECT pg_get_indexdef('${table}_dynamic_idx'::regclass)") =~ s/.* USING btree //r;
}

# Keys.
sql(
	$node, q{
	CREATE TABLE facts (id int PRIMARY KEY, kind int, label text, amount numeric, doc json);
	INSERT INTO facts SELECT i, i % 500, 'label ' || i % 500, i, '{}' FROM generate_series(1, 5000) AS i;
	INSERT INTO facts VALUES (-1, NULL, NULL, 1.0, '{"a": 1}');
	INSERT INTO facts SELECT -2, 0, string_agg(md5(i::text), ''), 1, NULL FROM generate_series(1, 1000) AS i;
	}
	  . create_statement('by_kind', 'SELECT kind, sum(amount) FROM facts GROUP BY kind')
	  . create_statement('by_label', 'SELECT label, sum(amount) FROM facts GROUP BY label')
	  . create_statement('keyless', 'SELECT amount, doc FROM facts'));

is(our_index('by_kind'), '(kind)', 'a key of fixed width is indexed as it is');
is(our_index('by_label'), '(dynamic_tables.row_hash(label))', 'a key of any width by its hash');
is(our_index('keyless'), '(dynamic_tables.row_hash(amount, doc))', 'and so is a row with no key');

for my $table (qw(by_kind by_label keyless))
{
	refresh($table);
	my $outcome = follows(
		$table,
		'UPDATE facts SET amount = amount + 1 WHERE id IN (-1, -2, 7)',
		"$table: rows are found under NULL and wide keys");
	cmp_ok($outcome->{read}, '<=', 4, "$table: through the index");
}
follows(
	'keyless',
	q{UPDATE facts SET amount = amount * 1.00, doc = '{"a":  1}' WHERE id = -1},
	'a row that is equal but not identical is replaced');

sql($node, 'DROP INDEX by_kind_dynamic_idx');
follows('by_kind', 'UPDATE facts SET amount = 0 WHERE id = 8', 'a table does without its index');
is(our_index('by_kind'), '(kind)', 'and makes it again');

# Duplicates.
sql($node,
	'CREATE TABLE many AS SELECT i AS id, 1 AS one FROM generate_series(1, 50000) AS i;'
	  . create_statement('identical', 'SELECT one FROM many')
	  . create_statement('no_columns', 'SELECT FROM many'));
is(follows('identical', 'DELETE FROM many WHERE id <= 3', 'a few of many identical rows go')->{read},
	3, 'and only those are read');
cmp_ok(follows('identical', 'DELETE FROM many WHERE id % 2 = 0', 'half of them go')->{read},
	'<=', 25000, 'in one pass');
follows('no_columns', 'DELETE FROM many WHERE id < 100', 'rows with no columns go');

my $columns = join ', ', map { "one + $_ AS c$_" } 1 .. 150;
sql($node, create_statement('wide', "SELECT $columns, id / 2 AS last FROM many WHERE id < 1000"));
is(follows('wide', 'DELETE FROM many WHERE id = 501', 'a row of 151 columns goes')->{read},
	1, 'found by all of them');

# Users' indexes.
sql(
	$node, q{
	CREATE TABLE seats (id int PRIMARY KEY, seat int, tags text[], note text);
	INSERT INTO seats SELECT i, i, ARRAY['t' || i % 7], 'n' FROM generate_series(1, 3000) AS i;
	}
	  . create_statement('seating', 'TABLE seats')
	  . create_statement('seating_full', 'TABLE seats', 'full'));
for my $table (qw(seating seating_full))
{
	sql(
		$node, qq{
		CREATE UNIQUE INDEX ON $table (seat);
		CREATE UNIQUE INDEX ON $table ((-seat)) WHERE seat % 2 = 0;
		CREATE INDEX ON $table USING hash (seat);
		CREATE INDEX ON $table USING gin (tags);
		CREATE INDEX ON $table USING brin (id)});
}

follows(
	'seating',
	q{UPDATE seats SET seat = 3001 - seat, tags = tags || text 'moved' WHERE id <= 100 OR id > 2900},
	'rows trade their unique values');
is_deeply(
	[ @{ refresh('seating_full') }{qw(action inserted deleted)} ],
	[ 'FULL', 200, 200 ],
	'a full refresh writes only the rows that differ');
is_exact($node, 'seating_full', 'and they trade there too');

follows('seating', q{UPDATE seats SET tags = '{moved}' WHERE id BETWEEN 1001 AND 1050}, 'an indexed column changes');
refresh('seating_full');
for my $table (qw(seating seating_full))
{
	is( sql(
			$node, qq{
			SELECT count(bt_index_check(indexrelid, true)) FROM pg_index JOIN pg_class ON oid = indexrelid
			WHERE indrelid = '$table'::regclass AND indisunique;
			SET enable_seqscan = off;
			SELECT count(*) FROM $table WHERE tags \@> '{moved}'}),
		"2\n250",
		"$table: its indexes hold every row");
}

sql($node, 'ALTER MATERIALIZED VIEW seating SET (fillfactor = 50); VACUUM FULL seating');
is(follows('seating', q{UPDATE seats SET note = 'm' WHERE id % 300 = 0}, 'other columns change')->{hot},
	10, 'by heap-only updates');

sql($node, 'UPDATE seats SET seat = 1 WHERE id = 2000');
my $before = sql($node, 'SELECT sum(seat) FROM seating');
my (undef, $output, $errors) = $node->psql('postgres', q{SELECT * FROM dynamic_tables.refresh('seating')});
like("$output $errors", qr/violates unique constraint/, 'a unique index refuses a duplicate');
is(sql($node, 'SELECT sum(seat) FROM seating'), $before, 'and the last result stays');

$node->stop;
done_testing();
