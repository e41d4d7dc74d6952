# Dropping or replacing a stream says so when it discards pending changes.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Faults qw(error_of pid_of);
use Refreshes qw(start_capture);

my $node = start_node('stream_discard');
my $create = q{SELECT dynamic_tables.create_stream('s', 't', or_replace => true);};
my $write = 'INSERT INTO t VALUES (1);';
my $discards = qr/\A[^\n]*NOTICE:  discarding the pending changes of stream "s"\z/;

start_capture($node);
sql($node, 'CREATE TABLE t (n int); CREATE ROLE stranger');
for my $statement (q{SELECT dynamic_tables.drop_stream('s');}, 'DROP VIEW s;', $create)
{
	sql($node, $create);
	like(error_of($node, "$write $statement"), $discards, "$statement tells of an unread change");
	sql($node, $create);
	is(error_of($node, "$write BEGIN; CREATE TEMP TABLE sink AS TABLE s; $statement COMMIT"), '', 'and says nothing once that is consumed');
}
like(error_of($node, "$write SET ROLE stranger; DROP VIEW s"), qr/\A[^\n]*ERROR:  must be owner[^\n]*\z/, 'another role learns nothing');

my $widen = 'ALTER TABLE t ALTER n TYPE bigint;';
sql($node, $create);
like(error_of($node, "$write BEGIN; DROP VIEW s; $widen $create COMMIT"), qr/Do not drop the stream/, 'a drop for the sake of a new type is undone');
is(sql($node, 'SELECT count(*) FROM s'), 1, 'which keeps the change');
like(error_of($node, "BEGIN; SAVEPOINT p; DROP VIEW s; ROLLBACK TO p; $widen COMMIT"), $discards, 'a drop that was rolled back does not count');
like(error_of($node, "DROP VIEW s; $widen"), $discards, 'nor does one that has committed');

sql($node, $create);
my $capture = pid_of($node, 'capture');
kill 'STOP', $capture;
my $output = error_of($node, "$write DROP VIEW s");
kill 'CONT', $capture;
like($output, qr/\A[^\n]*NOTICE:  discarding any pending changes of stream "s"\nDETAIL:[^\n]*\z/, 'a stream is dropped while capture stands still');

$node->stop;
done_testing();
