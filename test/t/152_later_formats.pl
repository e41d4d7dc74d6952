# What another version of the extension stored is refused in clear words, and is
# never misread.  The test forges each such thing in the catalogs.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;

use DynamicTables qw(:all);
use Refreshes qw(start_capture create_statement refresh);

my ($version) = slurp_file('dynamic_tables.control') =~ /^default_version = '(.*)'/m;
my $node = start_node('formats', q{search_path = 'public, dynamic_tables'}, 'autovacuum = off');

sub error_of
{
	my ($statements) = @_;

	return ($node->psql('postgres', $statements))[2];
}

start_capture($node);
sql($node,
	    'CREATE TABLE numbers AS SELECT 1 AS n;'
	  . create_statement('total', 'SELECT sum(n) FROM numbers')
	  . q{SELECT create_stream('changes', 'numbers'), create_task('job', 'SELECT'), create_pipe('feed', 'numbers')});
is(sql($node, 'SHOW dynamic_tables.library_version'), $version, 'the library has the version of the control file');

# A later version's SQL, as after a package is downgraded.  10 comes after 2 as a number, and not as text.
my $later = $version =~ s/[.]\d+[.]/.10./r;
sql($node, "UPDATE pg_extension SET extversion = '$later' WHERE extname = 'dynamic_tables'");
$node->restart;
like(error_of($_), qr/has version \Q$later\E.*loaded version \Q$version\E.*Install the files of version \Q$later\E/s,
	"under an older library, $_ says what to install")
  for ('TABLE tables', 'TABLE changes', 'REFRESH MATERIALIZED VIEW total');
is(sql($node, 'INSERT INTO numbers VALUES (2); TABLE total'), 1, 'sources can be written, and dynamic tables read');
sql($node, "UPDATE pg_extension SET extversion = '$version' WHERE extname = 'dynamic_tables'");
is(refresh($node, 'total')->{outcome} . sql($node, 'TABLE total; SELECT n FROM changes'), "INCREMENTAL3\n2", 'and no change is lost');

# Each forgery is rolled back, and the next statement shows that nothing else was wrong.
sub is_refused
{
	my ($forgery, $statement, $error, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return like(error_of("BEGIN; $forgery; $statement") . '|' . error_of($statement), qr/$error.*[|]\z/s, $name);
}

is_refused(
	q{ALTER EXTENSION dynamic_tables DROP MATERIALIZED VIEW _stream_gaps;
	  DROP MATERIALIZED VIEW _stream_gaps;
	  CREATE MATERIALIZED VIEW dynamic_tables._stream_gaps AS SELECT NULL::oid AS relid, NULL::bigint AS reason WITH NO DATA;
	  CREATE INDEX _stream_gaps_key ON _stream_gaps (relid)},
	'TABLE streams',
	qr/_stream_gaps" does not have the columns.*reason int8.*instead of.*reason text/s,
	'a private relation with another type of column');
is_refused(
	'DROP INDEX _history_key; CREATE INDEX _history_key ON _history (message)',
	q{SELECT * FROM refresh_history('total')},
	qr/_history_key" does not have the columns/,
	'an index on other columns');

my %reader_of = (
	q{objoid = 'total'::regclass AND provider = 'dynamic_tables'} => q{SELECT refresh('total')},
	q{objoid = 'changes'::regclass AND provider = 'dynamic_tables'} => 'TABLE streams',
	q{objoid = (SELECT id FROM tasks)} => 'TABLE tasks',
	q{objoid = (SELECT id FROM pipes)} => 'TABLE pipes');
for my $object (sort keys %reader_of)
{
	my $add = sub { "UPDATE pg_seclabel SET label = label::jsonb || '$_[0]' WHERE $object" };

	is_refused($add->('{"format_version": "2", "a": {"nested": 1}}'),
		$reader_of{$object}, qr/label was written by a later version.*format version 2/s, "$reader_of{$object}: a later label");
	is(error_of('BEGIN; ' . $add->('{"format_version": "1"}') . "; $reader_of{$object}"), '', 'but not one that states version 1');
}
like(
	error_of(q{SECURITY LABEL FOR dynamic_tables ON MATERIALIZED VIEW total IS '{"format_version": "2"}'}),
	qr/label was written by a later version/,
	'the label in a dump of a later version');

# The top byte of the 32-bit count that begins a cut.
my $top_byte = pack('L', 1) eq pack('V', 1) ? 3 : 0;
my $forge_cut = q{
	UPDATE pg_class SET relkind = 'r', relispopulated = true, relhasrules = false WHERE oid = '_offsets'::regclass;
	UPDATE _offsets SET cut = };
is_refused("$forge_cut set_byte(cut, $top_byte, 1)",
	'TABLE streams', qr/offset into the change log was written by a later version.*format version 2/s, 'a later offset');
is_refused("$forge_cut substr(cut, 1, 20)", 'TABLE streams', qr/offset into the change log has an invalid size/, 'a short offset');

$node->stop;
done_testing();
