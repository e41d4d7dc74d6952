# What a source carries for its consumers: the roles that may track it, whatever
# happens to their names, and its own replica identity.  Both go through a dump.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;

use DynamicTables qw(:all);

my $node = start_node('grants');
my $other = configured_node('grants_other');
my $dump = $node->basedir . '/dump';

sub trackers
{
	my ($server) = @_;

	return join ' ', grep {
		($server->psql('postgres', "SET ROLE $_; BEGIN; SELECT dynamic_tables.create_dynamic_table('probe', 'TABLE shared', 'manual'); ROLLBACK"))[2]
		  !~ /permission denied to track/
	} qw(ann bob robert);
}

sql(
	$node, q{
	SET search_path = public, dynamic_tables;
	CREATE ROLE ann; CREATE ROLE bob; CREATE ROLE cid;
	GRANT CREATE ON SCHEMA public TO PUBLIC;
	CREATE SCHEMA old;
	CREATE TABLE shared (id int);
	CREATE TABLE s_renamed (id int);
	CREATE TABLE s_moved (id int);
	CREATE TABLE old.s_in_schema (id int);
	CREATE TABLE parent (id int) PARTITION BY LIST (id);
	CREATE TABLE s_partition PARTITION OF parent FOR VALUES IN (1);
	CREATE TABLE s_attached (id int);
	CREATE TABLE s_full PARTITION OF parent FOR VALUES IN (3);
	ALTER TABLE s_full REPLICA IDENTITY FULL;
	CREATE TABLE base (id int);
	CREATE TABLE s_child () INHERITS (base);
	GRANT SELECT ON shared, parent, base TO PUBLIC;
	SELECT allow_tracking('shared', 'ann'), allow_tracking('shared', 'bob'), allow_tracking('parent', 'cid'), allow_tracking('base', 'cid');
	SELECT create_dynamic_table('one', 'TABLE s_renamed', 'manual'), create_stream('two', 's_moved'),
		create_dynamic_table('three', 'TABLE old.s_in_schema', 'manual');
	SET ROLE cid;
	SELECT create_stream('four', 'parent'), create_dynamic_table('five', 'TABLE base', 'manual')});

sql($node, 'DROP ROLE ann; CREATE ROLE ann; ALTER ROLE bob RENAME TO robert; CREATE ROLE bob', 'template1');
is(trackers($node), 'robert', 'after DROP ROLE and a rename in another database, no new role inherits by its name');

$node->restart;
becomes($node, q{SELECT label ~ 'robert' AND label !~ 'ann|bob' FROM pg_seclabel WHERE objoid = 'shared'::regclass},
	't', 'the scheduler brings the names up to date');

sql(
	$node, q{
	ALTER SCHEMA old RENAME TO new;
	ALTER TABLE s_renamed RENAME TO s_new_name;
	ALTER TABLE s_moved SET SCHEMA new;
	ALTER TABLE parent ATTACH PARTITION s_attached FOR VALUES IN (2)});
system_or_bail('pg_dump', '--file', $dump, $node->connstr('postgres'));

# Here the roles have other OIDs, so that each has one that another role had.
$other->start;
sql($other, 'CREATE ROLE ' . $_) for qw(cid robert);
sql($other, 'CREATE ROLE bob; CREATE ROLE ann');
sql($other, slurp_file($dump));
is(trackers($other), 'robert', 'a restore into another cluster finds the role by its name');
sql($other, 'ALTER ROLE robert RENAME TO gone; CREATE ROLE robert', 'template1');
is(trackers($other), '', 'and from then on by its OID');

is( sql(
		$other, q{
		SET client_min_messages = warning;
		DROP EXTENSION dynamic_tables CASCADE;
		SELECT string_agg(relname || ':' || relreplident::text, ' ' ORDER BY relname) FROM pg_class WHERE relname ~ '^s_'}),
	's_attached:d s_child:d s_full:f s_in_schema:d s_moved:d s_new_name:d s_partition:d',
	'sources that were just renamed or attached, or are tracked through a parent, get their replica identities back');

$_->stop for $node, $other;
done_testing();
