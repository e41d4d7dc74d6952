# Transactions that were open when the slot was made, and changes of the catalog
# that overlap them: each row is decoded under the catalog of its own time.

use strict;
use warnings;

use DynamicTables qw(:all);
use Faults qw(:all);
use Refreshes qw(create_statement);
use Test::More;
use Workload qw(:all);

my $node = start_node('old');
my $old = open_session($node);
my $writer = open_session($node);

sql(
	$node, q{
	CREATE TABLE anchor_source (i int);
	CREATE TABLE plain (i int);
	CREATE TABLE counted AS SELECT generate_series(1, 100) AS i;
	CREATE TABLE widened (i int);}
	  . create_statement('anchor', 'TABLE anchor_source'));

# The migration has changed the row of the table in pg_class, so the replica identity commits with it.
session_sql($old, 'BEGIN; ALTER TABLE counted SET (fillfactor = 90);' . create_statement('total', 'SELECT sum(i) FROM counted'));
renew_slot($node, 'anchor');
session_sql($writer, 'BEGIN; INSERT INTO counted VALUES (101)');
session_sql($old, 'COMMIT');
sql($node, q{SELECT dynamic_tables.refresh('anchor')});
session_sql($writer, 'COMMIT');
sql($node, q{SELECT dynamic_tables.refresh('total'); UPDATE counted SET i = 0 WHERE i = 1});
is(refresh_outcome($node, 'total'), 'INCREMENTAL', 'a writer that overlaps an old transaction leaves no former identity in the caches');

session_sql($old, 'BEGIN; SAVEPOINT s; INSERT INTO plain VALUES (1)');
renew_slot($node, 'anchor');
session_sql($old, 'INSERT INTO plain VALUES (2)');
sql($node, 'ALTER TABLE widened ADD j int');
sql($node, create_statement('sums', 'SELECT sum(i) AS i, sum(j) AS j FROM widened'));
session_sql($old, 'CREATE TABLE undone (i int); ROLLBACK TO s; INSERT INTO widened VALUES (1, 2); COMMIT');
is(refresh_outcome($node, 'sums'), 'INCREMENTAL', 'the rollback of an old subtransaction keeps the DDL that others committed meanwhile');
is(sql($node, 'TABLE sums'), '1|2', 'so that the new column is logged');

close_session($_) for $old, $writer;

done_testing();
