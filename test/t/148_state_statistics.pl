# Operator state that was empty at first gets statistics as it grows, with no value in them.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);

my $node = start_node('state_statistics', 'autovacuum = off');

sql(
	$node, q{
	SET search_path = public, dynamic_tables;
	CREATE TABLE cards (number text, amount int);
	CREATE INDEX ON cards (number);
	SELECT create_dynamic_table('top', 'SELECT max(amount) FROM cards GROUP BY number', 'manual', refresh_mode => 'incremental');
	INSERT INTO cards SELECT 'card ' || i, i FROM generate_series(1, 4000) AS i;
	SELECT refresh('top');
	UPDATE cards SET amount = 0 WHERE amount = 7;
	SELECT refresh('top')});
my $statistics = q{
	SELECT bool_or(stadistinct = -1), count(*) FILTER (WHERE s::text ~ 'card')
	FROM pg_statistic AS s JOIN pg_class ON oid = starelid WHERE relnamespace = 'dynamic_tables_state'::regnamespace};
is(sql($node, $statistics), 't|0', 'a refresh counts the distinct keys of state that has grown');
is(sql($node, "ANALYZE; $statistics"), 't|0', 'and ANALYZE adds no sample');
is_exact($node, 'top', 'the table equals its query');

$node->stop;
done_testing();
