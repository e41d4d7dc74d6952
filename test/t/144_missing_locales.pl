# A dump works on a server that lacks a locale, time zone or the like of the
# machine that it came from, except for the objects that use what is missing.

use strict;
use warnings;

use DynamicTables qw(:all);
use PostgreSQL::Test::Utils;
use Tasks qw(:all);
use Test::More;

# Each setting, a value that no server has, and an expression that uses it.
my @cases = (
	[ 'lc_time', 'xx_XX.UTF-8', q{to_char(day, 'TMMonth')} ],
	[ 'lc_numeric', 'xx_XX.UTF-8', q{to_char(id, '9G999')} ],
	[ 'lc_monetary', 'xx_XX.UTF-8', q{id::money::text} ],
	[ 'default_text_search_config', 'public.absent', q{to_tsvector(id::text)::text} ],
	[ 'TimeZone', 'Mars/Olympus', q{(day::timestamptz)::text} ],
	[ 'timezone_abbreviations', 'Absent', q{(day AT TIME ZONE 'EST' AT TIME ZONE 'UTC')::text} ]);
my $harmless = q{SELECT id, to_char(id, '999') AS padded, day FROM t};
my $node = start_task_node('missing_locales');

sql(
	$node, qq{
	CREATE TABLE t (id int, day timestamp);
	CREATE VIEW v AS $harmless;
	SELECT create_dynamic_table('harmless', \$\$$harmless\$\$, 'manual'), create_stream('on_table', 't'),
		create_stream('on_view', 'v'), create_task('harmless_task', 'SELECT note(count(*)::text) FROM t'),
		create_pipe('loader', 't');
	SELECT create_dynamic_table('expecting', 'TABLE t', 'manual');
	SELECT add_expectation('expecting', 'named', \$\$to_char(day, 'TMMonth') <> ''\$\$)});
for my $case (@cases)
{
	my ($setting, undef, $expression) = @{$case};

	sql(
		$node, qq{
		CREATE FUNCTION f_$setting(id int, day timestamp) RETURNS text LANGUAGE plpgsql AS \$\$ BEGIN RETURN $expression; END \$\$;
		SELECT create_dynamic_table('direct_$setting', \$\$SELECT $expression FROM t\$\$, 'manual'),
			create_dynamic_table('inside_$setting', 'SELECT f_$setting(id, day) FROM t', 'manual'),
			create_task('task_$setting', \$\$SELECT $expression FROM t\$\$)});
}
sql($node, q{CREATE VIEW months AS SELECT to_char(day, 'TMMonth') FROM t});

# An object that is named after a setting lacks that one, and the others lack all.
my ($dump) = run_command([ 'pg_dump', '--schema-only', $node->connstr('postgres') ]);
my @lines = split /^/, $dump;
for my $line (@lines)
{
	for my $case (@cases)
	{
		my ($setting, $absent) = @{$case};

		next if $line =~ /(?:direct|inside|task)_(?!$setting\b)/i || ($line =~ /expecting/ && $setting ne 'lc_time');
		$line =~ s/("setting\.$setting": )"[^"]*"/$1"$absent"/;
	}
}
sql($node, 'DROP EXTENSION dynamic_tables CASCADE');
sql($node, 'CREATE DATABASE copy');
sql($node, join('', @lines), 'copy');
is(sql($node, q{SELECT count(*) FROM pg_seclabel WHERE label ~ 'xx_XX.*xx_XX.*xx_XX'}, 'copy'),
	4, 'the objects that use no locale lack all three');

sql($node, q{SELECT refresh('harmless'); INSERT INTO t VALUES (1, '2024-03-01'); SELECT refresh('harmless')}, 'copy');
is_exact($node, 'harmless', 'a table that uses none refreshes', 'copy');

# A restored stream is stale until it is made anew, so these lose their locale in place.
sql(
	$node, q{
	SELECT create_stream('on_table', 't', or_replace => true), create_stream('on_view', 'v', or_replace => true),
		create_stream('on_months', 'months');
	UPDATE pg_seclabel SET label = regexp_replace(label, '"setting.lc_time": "[^"]*"', '"setting.lc_time": "xx_XX.UTF-8"')
	WHERE objoid IN ('on_table'::regclass, 'on_view'::regclass, 'on_months'::regclass);
	INSERT INTO t VALUES (2, '2024-04-01')}, 'copy');
is(sql($node, 'SELECT id FROM on_table UNION ALL SELECT id FROM on_view', 'copy'), "2\n2", 'such streams can be read');
like(error_of('TABLE on_months'), qr/this server lacks "xx_XX/, 'but not one that uses it');
sql($node, q{SELECT append_rows('loader', 'one', epoch, '{"id": 3}') FROM open_channel('loader', 'one')}, 'copy');
is(sql($node, 'SELECT max(id) FROM t', 'copy'), 3, 'a pipe loads');

sub outcome
{
	my ($task) = @_;
	my $history = "FROM task_history('$task') WHERE state IN ('SUCCEEDED', 'FAILED')";

	sql($node, "SELECT execute_task('$task')", 'copy');
	wait_until($node, "SELECT count(*) > 0 $history", 'copy');
	return sql($node, "SELECT concat(state, ' ', error_message) $history", 'copy');
}

sub error_of
{
	my ($statement) = @_;

	return ($node->psql('copy', $statement))[2];
}

is(outcome('harmless_task'), 'SUCCEEDED ', 'such a task runs');
for my $case (@cases)
{
	my ($setting, $absent) = @{$case};
	my $message = qr/this server lacks "$absent", the stored value of setting "$setting"/;

	like(error_of("SELECT refresh('${_}_$setting')"), $message, "a table that uses $setting fails ($_)") for qw(direct inside);
	like(outcome("task_$setting"), $message, 'and so does a task');
}
sql($node, q{SELECT refresh('expecting')}, 'copy');
like(
	sql($node, q{SELECT message FROM health() WHERE code = 'EXPECTATION_BROKEN'}, 'copy'),
	qr/this server lacks/,
	'an expectation that uses one is reported');

done_testing();
