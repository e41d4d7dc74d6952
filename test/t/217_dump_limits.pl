# Who may dump and restore a stream's pending changes, and what becomes of a
# stream that was restored without them, or with other rows in its table.
#
# Tags: slow

use strict;
use warnings;

use Test::More;

use Dumps qw(run_program);
use DynamicTables qw(:all);
use PostgreSQL::Test::Utils;

my $directory = PostgreSQL::Test::Utils::tempdir();
my $node = start_node('limits', 'max_worker_processes = 24');

sql(
	$node, q{
	CREATE ROLE keeper LOGIN;
	CREATE ROLE backup LOGIN IN ROLE pg_read_all_data;
	CREATE ROLE outsider LOGIN;
	ALTER DATABASE postgres OWNER TO keeper;
	SET ROLE keeper;
	CREATE TABLE t (id int PRIMARY KEY, kind int, secret text);
	CREATE TABLE kinds (kind int, name text);
	INSERT INTO kinds VALUES (1, 'one');
	CREATE VIEW v AS SELECT id, name FROM t JOIN kinds USING (kind);
	SELECT dynamic_tables.create_stream('s', 't'), dynamic_tables.create_stream('joined', 'v'),
		dynamic_tables.create_stream('initial', 't', show_initial_rows => true);
	GRANT SELECT ON v, joined TO outsider;
	INSERT INTO t VALUES (1, 1, 'hidden'), (2, 1, 'kept');
	UPDATE t SET secret = 'shown' WHERE id = 1});

sub as_role
{
	my ($role, $database) = @_;

	return $node->connstr($database // 'postgres') . " user=$role";
}

sub error_of
{
	my ($statements, $database) = @_;

	return ($node->psql($database, $statements))[2];
}

# Restore a text into a new database "restored" as its plain owner, and return what psql said.
sub restore
{
	my ($dump) = @_;

	sql($node, 'DROP DATABASE IF EXISTS restored; CREATE DATABASE restored OWNER keeper');
	sql($node, 'CREATE EXTENSION dynamic_tables', 'restored');
	unlink "$directory/edited";
	append_to_file("$directory/edited", $dump =~ s/^COMMENT ON EXTENSION .*//mr);
	return run_program(qw(psql -Xq --file), "$directory/edited", as_role('keeper', 'restored'));
}

my $read = q{SELECT string_agg(id || secret, ' ' ORDER BY id) FROM s; SELECT count(*) FROM joined};
my $dump;
for my $role (qw(backup keeper))
{
	is(run_program('pg_dump', '--file', "$directory/dump", as_role($role)), '', "$role dumps with no further privilege");
	$dump = slurp_file("$directory/dump");
	is(restore($dump) . sql($node, $read, 'restored'), "1shown 2kept\n2", "and the database's owner restores");
}

# The outsider may read one of the streams, whose view hides a column.
{
	my ($rows, $warnings) = ($node->psql('postgres', 'SET ROLE outsider; SELECT * FROM dynamic_tables._dump_pending_changes()'))[ 1, 2 ];

	is(join(' ', map { (split /[|]/)[3] } split /\n/, $rows), 'lost lost lost', 'a role that cannot read the tables gets no change');
	like($warnings, qr/does not carry the pending changes of stream public[.]joined.*"outsider" cannot select/s, 'and is told so');
}
sql($node, 'ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (id = 2)');
like(run_program(qw(pg_dump --verbose --enable-row-security --file), "$directory/partial", as_role('backup')),
	qr/\A(?!.*exit status).*does not carry the pending changes of stream public[.]s\n/s, 'nor does one that a policy binds');
unlike(slurp_file("$directory/partial"), qr/hidden|shown/, 'its dump has none of the rows that the policy hides');
restore(slurp_file("$directory/partial"));
like(error_of('TABLE s', 'restored'), qr/is stale: its dump could not carry its changes, because role "backup" cannot select/,
	'and the restored stream says why it is stale');

sql($node, 'DROP POLICY few ON t; ALTER TABLE t DISABLE ROW LEVEL SECURITY');

my ($pieces) = $dump =~ /^(COPY dynamic_tables[.]_pending_changes .*?^\\[.]\n)/ms;
restore($dump =~ s/\Q$pieces\E//r);
like(error_of('TABLE s', 'restored'), qr/is stale: it was restored from a dump that did not hold its changes/, 'as does one without its changes');
like(error_of("SET ROLE outsider;\n$pieces", 'restored'), qr/must be owner of view/, "nobody can supply another's");
like(error_of("SET ROLE keeper;\n" . $pieces =~ s/kept/forged/r, 'postgres'), qr/The stream is in use here/, 'nor those of a running stream');
is(sql($node, "$read; TABLE dynamic_tables._pending_changes"), "1shown 2kept\n2", 'which stays as it was');

like(restore($dump =~ s/^public\ts\t2\tchanges\t.*\n//mr), qr/stream "s" is stale: .*a part of them is missing/, 'a missing piece is noticed');
is(sql($node, 'SELECT count(*) FROM joined', 'restored'), 2, 'and costs other streams nothing');

# Pieces that no dump has.
for my $case (
	[ 'more columns than a table can have', sub { s/^(public\tjoined\t\d+\troot\t.*,kind)/$1 . ',kind' x 70_000/mer } ],
	[ 'a column twice', sub { s/^(public\tjoined\t\d+\troot\t\{\}\t\{public,t,t,[^,]*),id,kind/$1,id,id/mr } ],
	[ 'a table of the join missing', sub { s/^(public\tjoined\t\d+\t)root(\t\{\}\t)\{public,kinds,.*/$1oids$2\{x}/mr } ])
{
	restore($case->[1]->()) for "$dump";
	like(error_of('TABLE joined', 'restored'), qr/stream "joined" is stale/, "a stream is stale with $case->[0]");
	is(sql($node, 'SELECT count(*) FROM s', 'restored'), 2, 'and the others start');
}

# A row of the table is left out.
is(restore($dump =~ s/^2\t1\tkept\n//mr), '', 'a dump with other rows in a table restores');
is(sql($node, q{CREATE TABLE taken AS TABLE s; SELECT count(*) FROM taken}, 'restored'), 2, 'its stream delivers what was dumped');
like(error_of('TABLE s', 'restored'), qr/is stale: "t" did not have the rows that were dumped.*resume_stream/s, 'and then tells of the difference');
is(sql($node, q{CREATE TABLE taken_of_join AS TABLE joined; SELECT count(*) FROM taken_of_join}, 'restored'), 2, 'a join delivers too');
like(error_of('TABLE joined', 'restored'), qr/is stale: "t" did not have the rows/, 'before it tells');
is(sql($node, 'SELECT id FROM initial', 'restored'), 1, 'initial rows are those of the restored table');
is(sql($node, q{SELECT dynamic_tables.resume_stream('s'); DELETE FROM t; SELECT id, metadata$action FROM s}, 'restored'),
	"\n1|DELETE", 'the stream can be resumed');

# These come while the restore's session is still connected, so the streams have not started.
for my $case ([ 'TRUNCATE t', 0 ], [ q{UPDATE t SET secret = 'new' WHERE id = 2}, 2 ])
{
	my ($statement, $count) = @{$case};

	sql($node, 'DROP DATABASE restored; CREATE DATABASE restored');
	my $session = open_session($node, 'restored');
	session_sql($session, $dump =~ s/^\\(un)?restrict .*$//mgr);
	if ($count > 0)
	{
		is(run_program('pg_dump', '--file', "$directory/again", $node->connstr('restored')), '', 'streams that have not started are dumped');
	}
	is(sql($node, "$statement; SELECT count(*), count(*) FILTER (WHERE secret = 'kept') FROM s", 'restored'), "$count|0", "$statement is not missed");
	close_session($session);
}
is(restore(slurp_file("$directory/again")) . sql($node, $read, 'restored'), "1shown 2kept\n2", 'with their changes');

is(sql($node, q{CREATE PUBLICATION everything FOR ALL TABLES; SELECT DISTINCT schemaname FROM pg_publication_tables}),
	'public', 'no publication has the table that carries the changes');

$node->stop;
done_testing();
