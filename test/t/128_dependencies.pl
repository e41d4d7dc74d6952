# DDL on anything that a query uses, however indirectly, reaches a scheduled
# table with no write to its source, and other DDL rebuilds nothing.
#
# Tags: slow

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Refreshes qw(start_capture create_statement refresh);

my $node = start_node('dependencies');
start_capture($node);

sub function
{
	my ($signature, $body, $options) = @_;

	$options //= 'LANGUAGE sql';
	return "CREATE OR REPLACE FUNCTION $signature IMMUTABLE $options AS \$body\$ $body \$body\$;";
}

sub mapping
{
	return "ALTER TEXT SEARCH CONFIGURATION $_[0] ALTER MAPPING FOR asciiword WITH english_stem;";
}

# For each table: what it needs, its select list, and the statement that changes its rows.
my %cases = (
	operator_in_body => [
		function('less(int, int) RETURNS int', 'SELECT $1 - $2')
		  . 'CREATE OPERATOR <-> (LEFTARG = int, RIGHTARG = int, FUNCTION = less);'
		  . function('net(int) RETURNS int', 'SELECT $1 OPERATOR(public.<->) 1'),
		'net(n)',
		function('less(int, int) RETURNS int', 'SELECT $1 - 2 * $2')
	],
	cast_in_body => [
		'CREATE TYPE cents AS (n int);'
		  . function('to_cents(int) RETURNS cents', 'SELECT $1')
		  . 'CREATE CAST (int AS cents) WITH FUNCTION to_cents;'
		  . function('worth(int) RETURNS int', 'BEGIN RETURN ($1::cents).n; END', 'LANGUAGE plpgsql'),
		'worth(n)',
		function('to_cents(int) RETURNS cents', 'SELECT $1 * 100')
	],
	new_cast_to_json => [
		q{CREATE TYPE mood AS ENUM ('good');} . function('mood_json(mood) RETURNS json', q{SELECT json '1'}),
		q{to_jsonb(CASE WHEN n > 0 THEN mood 'good' END)},
		'CREATE CAST (mood AS json) WITH FUNCTION mood_json;'
	],
	default_argument => [
		function('step() RETURNS int', 'SELECT 1') . function('stepped(int, int = step()) RETURNS int', 'SELECT $1 + $2'),
		'stepped(n)',
		function('step() RETURNS int', 'SELECT 2')
	],
	callers_path => [
		'CREATE SCHEMA app; SET check_function_bodies = off;'
		  . function('app.third() RETURNS int', 'SELECT 1')
		  . function('second() RETURNS int', 'SELECT third()')
		  . function('first() RETURNS int', 'SELECT public.second()', 'LANGUAGE sql SET search_path = app'),
		'n + first()',
		function('app.third() RETURNS int', 'SELECT 2')
	],
	operator_class => [
		'CREATE TYPE grade AS (n int);'
		  . function('grade_order(grade, grade) RETURNS int', 'SELECT btint4cmp($1.n, $2.n)')
		  . 'CREATE OPERATOR CLASS grade_ops DEFAULT FOR TYPE grade USING btree AS FUNCTION 1 grade_order(grade, grade);',
		'greatest(ROW(n)::grade, ROW(2)::grade)',
		function('grade_order(grade, grade) RETURNS int', 'SELECT btint4cmp($2.n, $1.n)')
	],
	named_configuration => [ 'CREATE TEXT SEARCH CONFIGURATION shop (COPY = simple);', q{to_tsvector('shop', word)}, mapping('shop') ],
	default_configuration => [
		q{CREATE TEXT SEARCH CONFIGURATION usual (COPY = simple); SET default_text_search_config = 'public.usual';},
		'to_tsvector(word)', mapping('usual')
	],
	configuration_in_column => [ '', 'to_tsvector(language, word)', mapping('pg_catalog.simple') ],
	configuration_in_body => [
		'CREATE TEXT SEARCH CONFIGURATION inside (COPY = simple);'
		  . function('indexed(text) RETURNS tsvector', q{SELECT to_tsvector('public.inside', $1)}),
		'indexed(word)', mapping('inside')
	],
	dictionary => [
		q{CREATE TEXT SEARCH DICTIONARY stems (TEMPLATE = snowball, language = german);
		CREATE TEXT SEARCH CONFIGURATION stemmed (COPY = simple);
		ALTER TEXT SEARCH CONFIGURATION stemmed ALTER MAPPING FOR asciiword WITH stems;},
		q{to_tsvector('stemmed', word)},
		'ALTER TEXT SEARCH DICTIONARY stems (language = english);'
	],
	attribute_name => [
		'CREATE TYPE pair AS (a int, b int);', 'to_jsonb(ROW(n, n)::pair)', 'ALTER TYPE pair RENAME ATTRIBUTE a TO c;'
	],
	attribute_precision => [
		'CREATE TYPE amount AS (n numeric(5, 1));' . function('shown(int) RETURNS text', 'SELECT ROW($1)::amount::text'),
		'shown(n)',
		'ALTER TYPE amount ALTER ATTRIBUTE n TYPE numeric(5, 2);'
	],
	label_in_body => [
		q{CREATE TYPE size AS ENUM ('small');} . function('least_size() RETURNS text', 'SELECT enum_first(NULL::size)::text'),
		'least_size() || n',
		q{ALTER TYPE size RENAME VALUE 'small' TO 'tiny';}
	],
	table_in_body => [
		'CREATE TABLE rate AS SELECT 2 AS factor;'
		  . function('rate() RETURNS int', q{BEGIN -- it's a lie
			RETURN (SELECT factor FROM (VALUES (1)) AS one, public.rate); END}, 'LANGUAGE plpgsql'),
		'n * rate()',
		'UPDATE rate SET factor = 3;'
	],
	view_in_parsed_body => [
		'CREATE TABLE fee AS SELECT 2 AS fee; CREATE VIEW fees AS TABLE fee;
		CREATE FUNCTION with_fee(int) RETURNS int IMMUTABLE RETURN (SELECT $1 + sum(fee) FROM fees);',
		'with_fee(n)',
		'INSERT INTO fee VALUES (5);'
	]);
my @names = sort keys %cases;

sub scheduled
{
	my ($name, $list) = @_;

	return "CREATE MATERIALIZED VIEW $name WITH (dynamic_tables.target_lag = '200 ms',
		dynamic_tables.refresh_mode = 'incremental') AS SELECT $list AS value FROM items;";
}

# Wait until the scheduler has dealt with all that was committed before.
sub settle
{
	my $now = sql($node, 'SELECT clock_timestamp()');

	wait_until($node, "SELECT min(data_timestamp) > '$now' FROM dynamic_tables.tables WHERE effective_lag IS NOT NULL");
	return sql($node, 'SELECT clock_timestamp()');
}

sql(
	$node, q{
	CREATE TABLE items (n int, word text, language regconfig);
	INSERT INTO items VALUES (1, 'running', 'simple');}
	  . join('', map { $cases{$_}[0] . scheduled($_, $cases{$_}[1]) } @names));

# Each change is made while no other could wake the table.
for my $name (@names)
{
	my $before = sql($node, "TABLE $name");

	settle();
	sql($node, $cases{$name}[2]);
	becomes_exact($node, $name, "$name follows") if $name ne 'default_configuration';
	becomes($node, "SELECT value::text <> \$\$$before\$\$ FROM $name", 't', "$name has changed");
}

my $start = settle();
sql(
	$node, q{
	CREATE TYPE unrelated AS (n int);
	CREATE FUNCTION alike(unrelated, unrelated) RETURNS boolean IMMUTABLE RETURN true;
	CREATE OPERATOR = (LEFTARG = unrelated, RIGHTARG = unrelated, FUNCTION = alike);
	CREATE CAST (unrelated AS text) WITH INOUT;
	CREATE TEMP TABLE scratch (n int);
	VACUUM FREEZE;
	INSERT INTO items VALUES (3, 'jumping', 'english')});
settle();
is(actions_since($node, $start), 'INCREMENTAL', 'unrelated DDL rebuilds nothing, and all stay incremental');
is(sql($node, join(' UNION ALL ', map { "SELECT '$_', * FROM dynamic_tables.verify('$_')" } @names)), '', 'and exact');
sql($node, 'DROP MATERIALIZED VIEW ' . join(', ', @names));

# A domain's new constraint fails the table, as it does the query.
sql(
	$node, q{CREATE DOMAIN small AS int; CREATE DOMAIN smaller AS small;}
	  . function('fits(int) RETURNS boolean', 'BEGIN RETURN true; END', 'LANGUAGE plpgsql')
	  . scheduled('idle', 'n::smaller + 0')
	  . create_statement('cached', 'SELECT n::small + 0 AS n FROM items')
	  . q{CREATE VIEW smalls AS SELECT n::small + 0 AS n FROM items;
	  SELECT dynamic_tables.create_stream('small_changes', 'smalls');});
my $session = open_session($node);
session_sql($session, q{INSERT INTO items VALUES (1); SELECT dynamic_tables.refresh('cached')});
settle();
sql($node, 'ALTER DOMAIN small ADD CONSTRAINT under_three CHECK (VALUE < 3)');
my $last_error = q{SELECT state_code FROM dynamic_tables.refresh_history('idle', result_limit => 1)};
becomes($node, $last_error, '23514', 'a new constraint fails an idle table');
is( session_sql(
		$session, q{DO $$ BEGIN PERFORM dynamic_tables.refresh('cached');
			EXCEPTION WHEN check_violation THEN PERFORM set_config('application_name', 'failed', false); END $$;
			SHOW application_name}),
	'failed',
	'and one whose plan a session has kept');
close_session($session);
is(sql($node, 'TABLE small_changes') =~ s/\|.*//r, '1', 'but a stream keeps its changes');

sql($node, 'ALTER DOMAIN small DROP CONSTRAINT under_three; ALTER DOMAIN small ADD CHECK (fits(VALUE))');
becomes($node, $last_error, '', 'the table recovers with the constraint gone');
sql($node, function('fits(int) RETURNS boolean', 'BEGIN RETURN false; END', 'LANGUAGE plpgsql'));
becomes($node, $last_error, '23514', 'and fails when a function in a constraint changes');
sql($node, 'DROP DOMAIN small CASCADE');

# Counts of expectations, and streams on views, rest on the same things.
sql(
	$node, scheduled('judged', 'n') . q{
	SELECT dynamic_tables.add_expectation('judged', 'positive', 'net(value) > 0');
	CREATE VIEW nets AS SELECT net(n) FROM items;
	SELECT dynamic_tables.create_stream('net_changes', 'nets');});
my $violations = 'SELECT violations FROM dynamic_tables.expectations';
is(sql($node, $violations), 2, 'an expectation has its count');
sql($node, function('less(int, int) RETURNS int', 'SELECT $1 + $2'));
becomes($node, $violations, 0, 'which follows a function behind an operator');
is(sql($node, q{SELECT count(*) > 0 FROM net_changes}), 't', 'as a stream on a view does');

# Neither a column, a comment nor a message is a table that a function reads.
sql(
	$node, 'CREATE TABLE day (n int);'
	  . function(
		'year_of(day date) RETURNS int', q{BEGIN /* SELECT FROM day */ -- FROM day
			ASSERT day IS DISTINCT FROM day + 1, 'it is far from day'; RETURN extract(year FROM day); END},
		'LANGUAGE plpgsql')
	  . create_statement('years', q{SELECT year_of(date '2020-01-01' + n) FROM items})
	  . 'INSERT INTO day VALUES (1)');
is(refresh($node, 'years')->{outcome}, 'NO_DATA', 'a name that is no table in a body is not followed');

sql($node,
	function('since(int, timestamptz = now()) RETURNS timestamptz', 'SELECT $2')
	  . create_statement('moving', 'SELECT since(n) FROM items', 'auto')
	  . create_statement('fixed', q{SELECT since(n, '2020-01-01') FROM items}));
like(
	sql($node, q{SELECT refresh_mode_reason FROM dynamic_tables.tables WHERE name = 'moving'}),
	qr/default argument/,
	'a default argument that reads the clock makes a table FULL, unless it is given');

# These conversions of text to times have nodes of their own.
my %conversions = (
	from_xml => q{XMLTABLE('/at' PASSING xmlelement(NAME at, at) COLUMNS value timestamptz PATH '.')},
	from_json_table => q{JSON_TABLE(to_jsonb(at), '$' COLUMNS (value timestamptz PATH '$'))},
	from_json_value => q{LATERAL (SELECT JSON_VALUE(to_jsonb(at), '$' RETURNING timestamptz) AS value)});
delete $conversions{from_xml} if sql($node, q{SELECT setting FROM pg_config WHERE name = 'CONFIGURE'}) !~ /with-libxml/;
delete @conversions{qw(from_json_table from_json_value)} if sql($node, 'SHOW server_version_num') < 170_000;
for my $name (sort keys %conversions)
{
	sql($node, "CREATE TABLE ${name}_texts (at text);" . create_statement($name, "SELECT value FROM ${name}_texts, $conversions{$name} AS c"));
	sql($node, "INSERT INTO ${name}_texts VALUES ('2020-01-01')");
	is(refresh($node, $name)->{outcome}, 'INCREMENTAL', "$name is incremental");
	sql($node, "INSERT INTO ${name}_texts VALUES ('now')");
	like(refresh($node, $name)->{outcome}, qr/^SUCCEEDED FULL .* moves with the clock/, 'until it meets a relative time');
}

$node->stop;
done_testing();
