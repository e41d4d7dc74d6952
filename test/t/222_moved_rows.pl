# An append-only stream shows every inserted row and no row that an update moved
# to another partition, whatever the partitions' triggers do in between.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Slots qw(watch);

my $node = start_node('moves', q{search_path = 'public, dynamic_tables'});

# The column "does" tells the triggers what to do when its row arrives in partition "done".
sql(
	$node, q{
	CREATE TABLE orders (id int, status text, does text, stamp int DEFAULT 0) PARTITION BY LIST (status);
	CREATE TABLE open PARTITION OF orders FOR VALUES IN ('open');
	CREATE TABLE plain PARTITION OF orders FOR VALUES IN ('plain');
	CREATE TABLE done (stamp int, does text, status text, id int);
	ALTER TABLE orders ATTACH PARTITION done FOR VALUES IN ('done');
	CREATE TABLE journal (id int);

	CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.stamp := NEW.stamp + 1; RETURN NEW; END';
	CREATE FUNCTION act() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		IF NEW.does ~ 'journal' THEN INSERT INTO journal VALUES (NEW.id); END IF;
		IF NEW.does ~ 'sibling' THEN INSERT INTO orders VALUES (-NEW.id, 'plain'); END IF;
		IF NEW.does ~ 'twin' THEN INSERT INTO orders VALUES (-NEW.id, 'done'); END IF;
		IF NEW.does ~ 'nest' THEN UPDATE orders SET status = 'done' WHERE id = NEW.id + 1; END IF;
		IF NEW.does ~ 'fail' THEN
			BEGIN
				UPDATE orders SET status = 'done' WHERE id = NEW.id + 1;
				RAISE division_by_zero;
			EXCEPTION WHEN division_by_zero THEN END;
		END IF;
		RETURN CASE WHEN NEW.does ~ 'skip' THEN NULL ELSE NEW END;
	END $$;
	CREATE FUNCTION stay() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
	CREATE TRIGGER act BEFORE INSERT ON done FOR EACH ROW EXECUTE FUNCTION act();
	CREATE TRIGGER stay BEFORE DELETE ON open FOR EACH ROW WHEN (OLD.does = 'stay') EXECUTE FUNCTION stay();
	SELECT create_stream('added', 'orders', append_only => true), create_stream('added_done', 'done', append_only => true)});
watch($node);

# Make rows 1, 2 and so on in partition "open", run statements in one transaction, and check which rows are new.
sub adds
{
	my ($does, $statements, $expected, $name) = @_;
	my $rows = join ', ', map { sprintf q{(%d, 'open', '%s')}, $_ + 1, $does->[$_] } 0 .. $#{$does};
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is(
		sql($node, qq{
			TRUNCATE orders;
			INSERT INTO orders VALUES $rows;
			CREATE TEMP TABLE discarded AS SELECT FROM added, added_done;
			BEGIN; $statements; COMMIT;
			SELECT string_agg(id::text, ' ' ORDER BY id) FROM added}),
		$expected, $name);
}

my $move = q{UPDATE orders SET status = 'done' WHERE id = 1};

adds([''], $move, '', 'a trigger that does nothing');
is(sql($node, 'SELECT id FROM added_done'), 1, 'to a stream on that partition alone, the row is new');
adds(['journal'], $move, '', 'one that writes another table');
adds(['sibling'], $move, '-1', 'one that inserts into a partition with no trigger');
adds(['skip'], "$move; INSERT INTO orders VALUES (7, 'plain'), (8, 'done')", '7 8', 'one that discards the row');
adds(['skip twin'], $move, '-1', 'one that inserts another row in its place');
adds([ 'nest twin', 'nest sibling', 'skip' ], $move, '-2 -1', 'one that moves further rows');
adds([ 'fail', 'twin' ], $move, '', 'one whose own move is rolled back');
adds([ 'stay', '' ], "$move; UPDATE orders SET status = 'plain' WHERE id = 2", '', 'a move that is called off, and then a plain one');
adds(
	[ 'skip', '' ],
	q{MERGE INTO orders USING (VALUES (1), (9), (2)) AS s (n) ON id = n
	  WHEN MATCHED THEN UPDATE SET status = 'done' WHEN NOT MATCHED THEN INSERT VALUES (n, 'done')},
	'9', 'MERGE');
adds([ '', '' ], q{WITH u AS (UPDATE orders SET status = 'done' RETURNING id) INSERT INTO orders SELECT id + 10, 'done' FROM u},
	'11 12', 'a writable CTE');

sql($node, q{
	CREATE FUNCTION finish() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.status := 'done'; RETURN NEW; END $$;
	CREATE TRIGGER finish BEFORE UPDATE ON open FOR EACH ROW WHEN (NEW.stamp = 99) EXECUTE FUNCTION finish();
	CREATE ROLE clerk;
	GRANT ALL ON orders TO clerk;
	ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
	CREATE POLICY small ON orders USING (true) WITH CHECK (id < 100)});
adds(['twin'], 'UPDATE orders SET stamp = 99', '-1', 'a move that a BEFORE UPDATE trigger causes');
adds(['twin'], "SET LOCAL ROLE clerk; $move", '-1', 'a move under a row security policy');
like(($node->psql('postgres', q{INSERT INTO orders VALUES (2, 'open'); SET ROLE clerk; UPDATE orders SET status = 'done', id = 100 WHERE id = 2}))[2],
	qr/violates row-level security/, 'which still applies');

# The move waits for another update, and is then tried again with the newer row.
my ($first, $second) = (open_session($node), open_session($node));
session_sql($first, q{CREATE TEMP TABLE discarded AS TABLE added; BEGIN; UPDATE orders SET does = 'sibling' WHERE id = 2});
session_send($second, q{UPDATE orders SET status = 'done' WHERE id = 2});
wait_until($node, 'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted');
session_sql($first, 'COMMIT');
session_output($second);
is(sql($node, 'SELECT id FROM added'), -2, 'a move that had to wait');
close_session($_) for $first, $second;

sql($node, 'CREATE TRIGGER a_stamp BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION stamp()');
adds([''], $move, '', 'a trigger that changes the row');
is(sql($node, 'SELECT stamp FROM orders'), 2, 'it ran once for each insert');
adds(['twin'], $move, '-1', 'and then one that inserts into the same partition');
adds(['twin'], "$move; UPDATE orders SET status = CASE id WHEN 1 THEN 'open' ELSE status END", '-1', 'a move back, beside an update');

# The stream is on a branch of the tree.  Its own row is discarded, and the next comes from a partition that nothing tracks.
is( sql(
		$node, q{
		CREATE TABLE tree (LIKE orders) PARTITION BY LIST (status);
		CREATE TABLE branch PARTITION OF tree FOR VALUES IN ('a', 'b') PARTITION BY LIST (status);
		CREATE TABLE leaf_a PARTITION OF branch FOR VALUES IN ('a');
		CREATE TABLE leaf_b PARTITION OF branch FOR VALUES IN ('b');
		CREATE TABLE outside PARTITION OF tree FOR VALUES IN ('c');
		INSERT INTO tree VALUES (1, 'a', 'skip'), (2, 'c', '');
		CREATE TRIGGER act BEFORE INSERT ON leaf_b FOR EACH ROW EXECUTE FUNCTION act();
		SELECT FROM create_stream('added_branch', 'branch', append_only => true);
		UPDATE tree SET status = 'b';
		SELECT id FROM added_branch}),
	2, 'a row from outside the source is new, also after a discarded move');

sql(
	$node, q{
	CREATE TABLE wide (LIKE orders) PARTITION BY LIST (stamp);
	SELECT format('CREATE TABLE wide_%s PARTITION OF wide FOR VALUES IN (%1$s)', i) FROM generate_series(1, 30) AS i \gexec
	INSERT INTO wide VALUES (1, '', '', 1), (2, '', '', 1);
	SELECT create_stream('added_wide', 'wide', append_only => true)});
my $mover = open_session($node);
my $searches = q{SELECT pg_stat_get_xact_numscans('pg_trigger_tgrelid_tgname_index'::regclass)};
my $searched = session_sql($mover, "BEGIN; UPDATE wide SET stamp = 2 WHERE stamp = 1; $searches");
cmp_ok(session_sql($mover, 'UPDATE wide SET stamp = 3 WHERE stamp = 2; UPDATE wide SET stamp = 2 WHERE stamp = 3;' x 10 . $searches) - $searched,
	'<', 10 * 30, "not every statement looks for each partition's triggers");

# The statement has moved one row when the destination of the next gets a trigger.
my $holder = open_session($node);
session_sql($holder, 'SELECT pg_advisory_lock(1)');
session_send($mover, q{
	UPDATE wide SET stamp = CASE ctid = (SELECT min(ctid) FROM wide_2)
		WHEN true THEN 4 ELSE 9 + length(pg_advisory_xact_lock(1)::text) END WHERE stamp = 2; COMMIT});
wait_until($node, 'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted');
sql($node, 'CREATE TRIGGER act BEFORE INSERT ON wide_9 FOR EACH ROW EXECUTE FUNCTION act()');
close_session($holder);
session_output($mover);
is(sql($node, 'SELECT count(*) FROM added_wide; SELECT sum(stamp) FROM wide'), "0\n13", 'a trigger that is made during the statement');
is(sql($node, q{CREATE TRIGGER stay BEFORE DELETE ON wide_4 FOR EACH ROW EXECUTE FUNCTION stay(); DROP TRIGGER act ON wide_9;
				UPDATE wide SET stamp = 99 WHERE stamp = 4; SELECT sum(stamp) FROM wide}),
	13, 'a move that is called off needs no destination');
close_session($mover);

is( sql(
		$node, q{
		CREATE TABLE parents (id int PRIMARY KEY) PARTITION BY LIST (id);
		CREATE TABLE parents_1 PARTITION OF parents FOR VALUES IN (1);
		CREATE TABLE parents_rest PARTITION OF parents DEFAULT;
		CREATE TABLE children (id int, parent int REFERENCES parents ON UPDATE CASCADE, stamp int DEFAULT 0, UNIQUE (id, parent))
			PARTITION BY LIST (parent);
		CREATE TABLE children_1 PARTITION OF children FOR VALUES IN (1);
		CREATE TABLE children_rest PARTITION OF children DEFAULT PARTITION BY HASH (id);
		CREATE TABLE children_any PARTITION OF children_rest FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		CREATE TRIGGER stamp BEFORE INSERT ON children FOR EACH ROW EXECUTE FUNCTION stamp();
		CREATE VIEW low_parents AS SELECT * FROM parents WHERE id < 9 WITH CHECK OPTION;
		INSERT INTO parents VALUES (1);
		INSERT INTO children VALUES (1, 1), (2, 1);
		SELECT FROM create_stream('added_parents', 'parents', append_only => true);
		SELECT FROM create_stream('added_children', 'children', append_only => true);
		BEGIN;
		UPDATE low_parents SET id = 2;
		SAVEPOINT moved;
		UPDATE parents SET id = 1;
		ROLLBACK TO moved;
		INSERT INTO children VALUES (2, 2), (3, 2) ON CONFLICT (id, parent) DO UPDATE SET stamp = 7;
		MERGE INTO parents USING (VALUES (2), (5)) AS s (n) ON id = n WHEN MATCHED THEN UPDATE SET id = 1 WHEN NOT MATCHED THEN INSERT VALUES (n);
		COMMIT;
		SELECT id FROM added_parents; SELECT id FROM added_children; SELECT string_agg(stamp::text, ' ' ORDER BY id) FROM children_1}),
	"5\n3\n3 8 2", 'moves that a foreign key makes, among a view, a savepoint, ON CONFLICT and MERGE');

is(sql($node, q{SELECT count(*) FILTER (WHERE data ~ '^message'), count(*) > 0 FROM pg_logical_slot_get_changes('watch_postgres', NULL, NULL)}),
	'0|t', "another program's slot gets no message about all this");

$node->stop;
done_testing();
