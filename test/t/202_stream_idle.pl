# Changes that a stream cannot show start no task and use up no retention, and
# saved changes do not outlast the retention.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);

my $node = start_node('stream_idle', 'autovacuum = off');
my $runs = q{SELECT count(*) FROM dynamic_tables.task_history() WHERE name = 'copier'};

sql(
	$node, q{
	CREATE TABLE t (id int PRIMARY KEY, hits int DEFAULT 0, note text DEFAULT repeat('n', 250));
	INSERT INTO t SELECT generate_series(1, 300);
	CREATE TABLE got (id int);
	SELECT dynamic_tables.create_stream('new_rows', 't', append_only => true);
	SELECT dynamic_tables.create_task('copier', 'INSERT INTO got SELECT id FROM new_rows',
		condition => $$system$stream_has_data('new_rows')$$);
	SELECT dynamic_tables.resume_task('copier');
	SELECT dynamic_tables.create_stream('brief', 't', append_only => true, retention => '1 second');
	UPDATE t SET hits = 1;
	DELETE FROM t WHERE id = 1});

my $written = sql($node, 'SELECT clock_timestamp()');
becomes(
	$node, qq{SELECT stale, stale_after > '$written'::timestamptz + '3 seconds' FROM dynamic_tables.streams WHERE name = 'brief'},
	'f|t', 'updates and deletes do not make an append-only stream stale');
is(sql($node, $runs), 0, 'and start no task');
sql($node, 'DROP VIEW brief; INSERT INTO t VALUES (1000)');
becomes($node, 'SELECT id FROM got', 1000, 'an insert does');

# On a slow machine, the retention may be over before the changes are saved.
sql($node, q{SELECT dynamic_tables.create_stream('unread', 't', retention => '8 seconds');} . 'UPDATE t SET hits = hits + 1;' x 10);
my $saved = q{SELECT count(*) FROM dynamic_tables.sources WHERE name = 'unread'};
my $is_stale = q{SELECT stale FROM dynamic_tables.streams WHERE name = 'unread'};

wait_until($node, "SELECT ($saved) = 1 OR ($is_stale)");
becomes($node, $is_stale, 't', 'saved changes make a stream stale when its retention is over');
becomes($node, $saved, 0, 'and are then deleted');

done_testing();
