# Dumps that leave tables out, keep row security on, or are made of unusual
# databases, and the worker that starts the restored streams.
#
# Tags: slow

use strict;
use warnings;

use Test::More;

use Dumps qw(run_program);
use DynamicTables qw(:all);
use PostgreSQL::Test::Utils;

my $file = PostgreSQL::Test::Utils::tempdir() . '/dump';
my $node = start_node('options', 'max_worker_processes = 24');

sub dump_and_restore
{
	my ($database, @options) = @_;
	my $said = run_program('pg_dump', @options, '--file', $file, $node->connstr($database));

	sql($node, 'DROP DATABASE IF EXISTS restored; CREATE DATABASE restored TEMPLATE template0 LOCALE "C" ENCODING '
		  . sql($node, q{SELECT quote_literal(current_setting('server_encoding'))}, $database));
	return $said . run_program(qw(psql -Xq --file), $file, $node->connstr('restored'));
}

sub answer
{
	my ($statements) = @_;

	return join '', ($node->psql('restored', $statements))[ 1, 2 ];
}

sql(
	$node, q{
	CREATE SCHEMA private;
	CREATE TABLE t (id int, word text);
	CREATE TABLE parts (id int, word text) PARTITION BY LIST (id);
	CREATE TABLE part PARTITION OF parts DEFAULT;
	CREATE TABLE private.people (id int, word text);
	CREATE VIEW v AS SELECT t.word FROM t JOIN parts USING (id);
	CREATE MATERIALIZED VIEW private.loud WITH (dynamic_tables.target_lag = 'manual') AS SELECT upper(word) FROM private.people;
	SELECT dynamic_tables.create_stream('s', 't'), dynamic_tables.create_stream('of_parts', 'parts'),
		dynamic_tables.create_stream('joined', 'v'), dynamic_tables.create_stream('private.of_people', 'private.people'),
		dynamic_tables.create_stream('private.of_loud', 'private.loud');
	INSERT INTO t VALUES (1, 'apple');
	INSERT INTO parts VALUES (1, 'birch');
	INSERT INTO private.people VALUES (1, 'cedar');
	SELECT dynamic_tables.refresh('private.loud')});

# The words among the pending changes of a dump.
sub carried
{
	my (@options) = @_;
	my $said = run_program(qw(pg_dump --format directory --file), "$file.d", @options, $node->connstr('postgres'));

	$said .= run_program(qw(pg_restore --table _pending_changes --file), $file, "$file.d");
	system_or_bail(qw(rm -r), "$file.d");
	return $said . join ' ', grep { index(slurp_file($file), $_) >= 0 } qw(apple birch cedar CEDAR);
}

for my $jobs (1, 2)
{
	is(carried("-j$jobs"), 'apple birch cedar CEDAR', "$jobs jobs: a whole dump has all pending rows");
	is(carried("-j$jobs", qw(-N private)), 'apple birch', 'but none of a schema that is left out');
	is(carried("-j$jobs", qw(-T t)), 'birch cedar CEDAR', 'nor of a table');
}
is(carried(qw(-T part)), 'apple cedar CEDAR', 'nor of a partition');
is(carried(qw(-a -n public -e dynamic_tables)), 'apple birch', 'nor of a schema that is not asked for');
dump_and_restore('postgres', qw(-T part));
like(answer('TABLE of_parts'), qr/is stale: .*the dump leaves out "part"/, 'the restored stream says so');

is(dump_and_restore('postgres', '--enable-row-security') . answer('SELECT word FROM s; SELECT word FROM joined'),
	"apple\napple", 'a dump that keeps row security on is restored as any other');

sql($node, 'ALTER TABLE t ENABLE ROW LEVEL SECURITY');
is(sql($node, 'SELECT word FROM joined'), 'apple', 'row security that its owner bypasses leaves a join stream as it is');
is(dump_and_restore('postgres') . answer('SELECT word FROM joined'), 'apple', 'and so does a dump after that');

# A query that relies on a primary key is restored after the data, and so is all that reads it.
sql($node, q{CREATE DATABASE late; ALTER DATABASE late SET DateStyle = 'SQL, DMY'; ALTER DATABASE late SET IntervalStyle = sql_standard});
sql($node, 'CREATE EXTENSION dynamic_tables', 'late');
sql(
	$node, q{
	CREATE TABLE t (id int PRIMARY KEY, day date, span interval);
	CREATE MATERIALIZED VIEW grouped WITH (dynamic_tables.target_lag = 'manual') AS SELECT id, day, span, count(*) FROM t GROUP BY id;
	CREATE VIEW over_grouped AS SELECT id, t.day FROM grouped JOIN t USING (id);
	SELECT dynamic_tables.create_stream('s', 'grouped'), dynamic_tables.create_stream('joined', 'over_grouped');
	INSERT INTO t VALUES (1, '2020-01-02', '-1 day -2 hours');
	SELECT dynamic_tables.refresh('grouped')}, 'late');
is(dump_and_restore('late') . answer('SELECT day, span FROM s; SELECT day FROM joined'),
	"2020-01-02|-1 days -02:00:00\n2020-01-02", 'streams that are defined after the data are restored, under other styles of dates');

# A label can be written by hand.
sql($node, 'CREATE ROLE meddler; GRANT CREATE ON SCHEMA public TO meddler; GRANT ALL ON parts TO meddler');
sql($node, q{SELECT dynamic_tables.create_stream('odd', 'parts'); ALTER VIEW odd OWNER TO meddler});
sql($node, q{UPDATE pg_seclabel SET label = regexp_replace(label, '("stream.retention_microseconds": *")', '\1x') WHERE objoid = 'odd'::regclass});
is(run_program('pg_dump', '--file', $file, $node->connstr('postgres')), '', 'a stream whose label cannot be read does not fail the dump');
ok(index(slurp_file($file), "public\todd\t0\tlost\t") >= 0, 'which says that it is lost');

sql($node, q{CREATE DATABASE legacy TEMPLATE template0 LOCALE "C" ENCODING 'WIN1252'; CREATE ROLE backup LOGIN IN ROLE pg_read_all_data});
sql($node, 'ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC; CREATE EXTENSION dynamic_tables', 'legacy');
is(run_program('pg_dump', '--file', $file, $node->connstr('legacy') . ' user=backup'), '', 'default privileges that withhold EXECUTE fail no dump');

# This byte has no counterpart in Unicode.
sql($node, q{CREATE TABLE t (word text); SELECT dynamic_tables.create_stream('s', 't'); INSERT INTO t VALUES (E'\x81'), (E'\xe9')}, 'legacy');
is(dump_and_restore('legacy', qw(--role backup)) . answer('SELECT ascii(word) FROM s ORDER BY 1'), "129\n233", 'nor does a character that UTF-8 lacks lose a stream');

# The comparison waits for a lock on the table, at each try.
{
	sql($node, 'DROP DATABASE restored; CREATE DATABASE restored TEMPLATE template0 LOCALE "C" ENCODING "WIN1252"');
	my ($restorer, $locker) = map { open_session($node, 'restored') } 1, 2;
	my $waiter = q{SELECT backend_type FROM pg_stat_activity JOIN pg_locks USING (pid) WHERE relation = 't'::regclass AND NOT granted};

	session_sql($restorer, slurp_file($file) =~ s/^\\(un)?restrict .*$//mgr);
	session_sql($locker, 'BEGIN; LOCK t');
	close_session($restorer);
	wait_until($node, "SELECT EXISTS ($waiter AND backend_type NOT LIKE '%scheduler%')", 'restored');
	close_session($locker);
	is(answer('SELECT count(*) FROM s'), 2, 'a worker starts a restored stream');
}

$node->stop;
done_testing();
