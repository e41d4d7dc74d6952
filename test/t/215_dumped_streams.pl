# Streams of every kind show the same rows after each way to dump and restore,
# and go on.
#
# Tags: slow

use strict;
use warnings;

use Test::More;

use Dumps qw(:all);
use DynamicTables qw(:all);
use PostgreSQL::Test::Utils;

my $directory = PostgreSQL::Test::Utils::tempdir();
my $node = start_node('dumped');
my $target = configured_node('restored', 'max_worker_processes = 24');

$target->start;
create_streams($node);
my $rows = stream_rows($node);
is(unexplained($node), '', 'the original streams lead to their sources');
like($rows, qr/^$_\|/m, "$_ has rows") for qw(of_table of_keyless of_partitions of_join of_dynamic of_both appended history initial_join);

sub dump_to
{
	my ($file, @options) = @_;

	is(run_program('pg_dump', @options, '--file', "$directory/$file", $node->connstr('postgres')), '', "$file: dumps without a word");
	return "$directory/$file";
}

# Nothing comes between the restore and the first read or, in every other case, the first write.
my $cases = 0;

sub check_restored
{
	my ($name, $database) = @_;

	if ($cases++ % 2 == 0)
	{
		is(stream_rows($target, $database), $rows, "$name: each stream shows the same rows and IDs");
	}
	write_tables($target, $name eq 'again' ? 3 : 2, $database);
	is(unexplained($target, $database), '', "$name: and takes in the next writes");
	return;
}

sub restore
{
	my ($name, @commands) = @_;

	sql($target, "CREATE DATABASE $name");
	is(join('', map { run_program(@{$_}, '--dbname', $target->connstr($name)) } @commands), '', "$name: restores without a word");
	check_restored($name, $name);
	sql($target, "DROP DATABASE $name") if $name ne 'plain';
	return;
}

my @psql = qw(psql -Xq -v ON_ERROR_STOP=1);
my @pg_restore = qw(pg_restore --exit-on-error);

is(run_program('pg_dumpall', '--file', "$directory/all", '--dbname', $node->connstr('postgres')), '', 'pg_dumpall dumps');
like(run_program(qw(psql -Xq --file), "$directory/all", $target->connstr('postgres')), qr/\A[^\n]*role "\w+" already exists\n\z/,
	'pg_dumpall restores');
check_restored('pg_dumpall', 'postgres');

my $plain = dump_to('plain');
my $archive = dump_to('archive', qw(--format custom));
my $files = dump_to('files', qw(--format directory --jobs 2));
my $schema = dump_to('schema', '--schema-only');
my $data = dump_to('data', qw(--data-only --disable-triggers));
my $inserts = dump_to('inserts', qw(--inserts --no-owner));

restore('plain', [ @psql, '--file', $plain ]);
restore('parallel', [ @pg_restore, qw(--jobs 3), $files ]);
restore('one_transaction', [ @pg_restore, '--single-transaction', $archive ]);
restore('inserts', [ @psql, '--file', $inserts ]);
restore('in_sections', map { [ @pg_restore, '--section', $_, $archive ] } qw(pre-data data post-data));
restore('apart', map { [ @psql, '--file', $_ ] } $schema, $data);

is(run_program(@pg_restore, '--clean', '--dbname', $target->connstr('postgres'), $archive), '', 'clean: restores over running streams');
is(stream_rows($target), $rows, 'clean: each stream shows the same rows and IDs');

# The restored streams have saved changes, and those of the log after them.
is(run_program('pg_dump', '--file', "$directory/again", $target->connstr('plain')), '', 'a restored database dumps');

# Its dynamic table was dumped out of date, so the restore brings it further changes.
sql($target, q{SELECT dynamic_tables.refresh('totals')}, 'plain');
$rows = stream_rows($target, 'plain');
$cases = 0;
restore('again', [ @psql, '--file', "$directory/again" ]);

consume_streams($target, 'plain');
is(unexplained($target, 'plain'), '', 'restored streams are consumed');
is(sql($target, q{SELECT string_agg(name, ' ' ORDER BY name) FILTER (WHERE system$stream_has_data(name)) FROM dynamic_tables.streams}, 'plain'),
	'initial initial_join', 'which leaves only the changes that follow initial rows');
is(sql($target, q{SELECT count(*) FROM initial WHERE id IN (8, 21, 22) AND metadata$action = 'DELETE'}, 'plain'),
	3, 'from before and after the restore');
is(sql($target, q{SELECT count(*) FROM dynamic_tables.health() WHERE severity <> 'INFO'}, 'plain'), 0, 'and all is healthy');

$_->stop for $node, $target;
done_testing();
