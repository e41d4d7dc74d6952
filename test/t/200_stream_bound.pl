# A stream that nobody consumes keeps little more than it shows, and shows the
# same rows as if it had kept everything.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);

my $node = start_node('stream_bound', 'autovacuum = off');
my %streams = (
	nothing => q{'counters', append_only => true},
	standard => q{'counters'},
	from_start => q{'counters', show_initial_rows => true},
	filtered => q{'even_counters'},
	joined => q{'named_counters'},
	keyless => q{'notes'},
	inserts => q{'notes', append_only => true},
	inserts_from_start => q{'notes', append_only => true, show_initial_rows => true},
	of_dynamic => q{'doubled'},
	moves => q{'parts', append_only => true});
my @names = sort keys %streams;

sub digests
{
	return join "\n",
	  map { "SELECT '$_', count(*), md5(string_agg(s::text, ',' ORDER BY s::text)) FROM $_ AS s;" } @names;
}

sub churn
{
	sql(
		$node, q{
		UPDATE counters SET hits = hits + 1;
		UPDATE notes SET hits = hits + 1;
		UPDATE parts SET side = 1 - side;
		SELECT FROM dynamic_tables.refresh('doubled');} x 12);
	return;
}

sub held
{
	my ($stream) = @_;

	return "(SELECT bytes FROM dynamic_tables._stream_sizes() WHERE relid = '$stream'::regclass)";
}

sql(
	$node, q{
	CREATE TABLE counters (id int PRIMARY KEY, hits int DEFAULT 0, note text DEFAULT repeat('n', 250));
	INSERT INTO counters SELECT generate_series(1, 300);
	CREATE TABLE notes AS SELECT * FROM counters UNION ALL SELECT * FROM counters WHERE id < 5;
	CREATE TABLE names (id int PRIMARY KEY, name text);
	INSERT INTO names SELECT i, 'name ' || i FROM generate_series(0, 9) AS i;
	CREATE TABLE parts (id int, side int, note text) PARTITION BY LIST (side);
	CREATE TABLE part_0 PARTITION OF parts FOR VALUES IN (0);
	CREATE TABLE part_1 PARTITION OF parts FOR VALUES IN (1);
	INSERT INTO parts SELECT id, 0, note FROM counters;
	CREATE VIEW even_counters AS SELECT id, hits FROM counters WHERE id % 2 = 0;
	CREATE VIEW named_counters AS SELECT c.id, hits, name FROM counters AS c JOIN names ON names.id = c.id % 10;
	SELECT dynamic_tables.create_dynamic_table('doubled', 'SELECT id, 2 * hits AS hits, note FROM counters', 'manual');});
sql($node, join '', map { "SELECT dynamic_tables.create_stream('$_', $streams{$_});" } @names);

# An older snapshot keeps the streams from being compacted, so that they can be read before and after.
my $old = open_session($node);
session_sql($old, 'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
sql(
	$node, q{
	INSERT INTO notes VALUES (1000, 0, 'kept'), (1001, 0, 'gone');
	DELETE FROM notes WHERE id IN (1001, 7);
	DELETE FROM counters WHERE id = 8;
	UPDATE names SET name = 'renamed' WHERE id = 3});
churn();

my $before = sql($node, digests());
my $stale_after = q{SELECT stale_after FROM dynamic_tables.streams WHERE name = 'standard'};
my $retention_end = sql($node, $stale_after);
my $has_data = q{
	SELECT string_agg(name, ',' ORDER BY name) FILTER (WHERE NOT dynamic_tables.stream_has_data(name)) FROM dynamic_tables.streams};

is(sql($node, 'SELECT min(bytes) > 1024 * 1024 FROM dynamic_tables._stream_sizes()'), 't', 'each stream holds many times its table');
is(sql($node, $has_data), 'moves,nothing', 'updates, deletes and moved rows are no data for an append-only stream');
is(sql($node, q{BEGIN; SELECT count(*) FROM moves; SELECT dynamic_tables.stream_has_data('moves'); COMMIT}),
	"0\nf", 'nor once the transaction has read it');

sql($node, q{ALTER SYSTEM SET dynamic_tables.max_backlog = '1MB'; SELECT pg_reload_conf()});
my $warned = q{SELECT count(*) FROM dynamic_tables.health() WHERE code = 'STREAM_LARGE'};
becomes($node, $warned, scalar @names, 'health() warns of each');

session_sql($old, 'COMMIT');
becomes($node, 'SELECT max(bytes) < 300 * 1024 FROM dynamic_tables._stream_sizes()', 't', 'each is compacted');
is(sql($node, digests()), $before, 'and shows the same rows, with the same updates and row IDs');
is(sql($node, 'SELECT ' . held('nothing') . ' + ' . held('moves')), 0, 'an append-only stream with no row holds nothing');
is(sql($node, $has_data), 'moves,nothing', 'saved changes are data');
is(sql($node, $stale_after), $retention_end, 'the retention is not renewed');
is(sql($node, $warned), 0, 'the warnings are gone');
is(sql($node, q{SELECT pending_changes FROM dynamic_tables.streams WHERE name = 'standard'}),
	599, 'pending_changes counts the saved rows');
becomes(
	$node, q{SELECT name, logged_changes FROM dynamic_tables.sources WHERE name IN ('counters', 'standard') ORDER BY 1},
	"counters|0\nstandard|599", 'the log is trimmed, and sources has the saved rows');

# Saved changes and later ones are netted together, also by a second compaction.
session_sql($old, 'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
sql($node, q{INSERT INTO parts VALUES (1000, 0); INSERT INTO notes VALUES (1002); UPDATE names SET name = 'again' WHERE id = 3});
churn();
$before = sql($node, digests());
is(sql($node, q{SELECT count(DISTINCT metadata$row_id), count(*) FROM keyless WHERE metadata$isupdate AND id >= 5}),
	'295|590', 'keyless updates stay paired across a compaction');
session_sql($old, 'COMMIT');
close_session($old);
becomes($node, 'SELECT max(bytes) < 300 * 1024 FROM dynamic_tables._stream_sizes()', 't', 'each is compacted again');
$node->restart;
is(sql($node, digests()), $before, 'with the same rows, also after a restart');

is(sql($node, q{CREATE TABLE got AS SELECT * FROM from_start; SELECT count(*), max(hits) FROM got}),
	'300|0', 'the initial rows come first');
is(sql($node, q{SELECT count(*), max(hits) FROM from_start}), '599|24', 'and the saved changes next');
is(sql($node, q{CREATE TABLE got_inserts AS SELECT * FROM inserts_from_start; SELECT count(*), max(hits) FROM got_inserts}),
	'304|0', 'an append-only stream keeps its initial rows');
is(sql($node, q{SELECT string_agg(id::text, ',' ORDER BY id) FROM inserts_from_start}), '1000,1001,1002', 'and then has the inserts');
is(sql($node, q{SELECT string_agg(DISTINCT name || ' ' || hits, ',') FROM joined WHERE id = 3}),
	'again 24,name 3 0', 'a join shows the changes of both tables');
is(sql($node, q{CREATE TABLE got_joined AS SELECT * FROM joined; SELECT count(*), } . held('joined') . ' FROM joined'),
	'0|0', 'consuming deletes what was saved');

sql($node, join '', map { "DROP VIEW $_;" } @names);
is( sql(
		$node, q{
		CREATE EXTENSION pgstattuple;
		SELECT sum((pgstattuple('dynamic_tables.' || name)).tuple_count) FROM unnest('{_saved_changes,_stream_compactions}'::text[]) AS name}),
	0, 'and so does dropping');

done_testing();
