# DDL beside a transaction that is giving a stream its view, and beside other DDL.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Faults qw(error_of);
use Migrating qw(:all);

my $node = start_node('stream_concurrent_ddl');

sub function
{
	my ($name, $value) = @_;

	return "CREATE OR REPLACE FUNCTION $name(n int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $value';";
}

# Run the second statements while the transaction of the first is open.  That commits once they wait or have ended.
sub overlap
{
	my ($earlier, $later) = @_;
	my @sessions = (open_session($node), open_session($node));
	my $pid = session_sql($sessions[1], 'SELECT pg_backend_pid()');

	session_sql($sessions[0], "BEGIN; $earlier");
	session_send($sessions[1], "$later; SET application_name = ended");
	wait_until($node, "SELECT wait_event_type = 'Lock' OR application_name = 'ended' FROM pg_stat_activity WHERE pid = $pid");
	session_sql($sessions[0], 'COMMIT');
	session_output($sessions[1]);
	close_session($_) for @sessions;
	return;
}

prepare_copies($node);
sql(
	$node, function('f', 'n') . function('g', 'n') . function('nested', 'g(n)') . q{
	CREATE TYPE mood AS ENUM ('sad');
	CREATE TABLE t (n int, mood mood);
	INSERT INTO t VALUES (1, 'sad');
	CREATE VIEW of_f AS SELECT f(n) FROM t;
	CREATE VIEW of_nested AS SELECT nested(n) FROM t;
	CREATE VIEW plain AS SELECT n FROM t;
	CREATE VIEW lower_one AS SELECT n FROM t;
	CREATE VIEW moods AS SELECT mood::text FROM t;
	CREATE VIEW wholes AS SELECT row_to_json(t)::text FROM t;
	SELECT dynamic_tables.create_stream('tracking', 't')});

for my $case (
	[ 'a function', 'of_f', function('f', 'n + 1') ],
	[ 'a function that another calls', 'of_nested', function('g', 'n + 1') ],
	[ 'a view', 'plain', 'CREATE OR REPLACE VIEW plain AS SELECT n + 1 AS n FROM t' ],
	[ 'a label', 'moods', q{ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'} ],
	[ 'a row type', 'wholes', 'ALTER TABLE t ADD more int' ])
{
	my ($what, $view, $statement) = @{$case};

	overlap("SELECT follow('s', '$view')", $statement);
	keeps($node, 'INSERT INTO t VALUES (2)', 's', "$what is changed while a stream is being created");
	sql($node, 'DROP VIEW s; DROP TABLE s_copy');
}

overlap(function('f', 'n + 2'), q{SELECT follow('s', 'of_f')});
keeps($node, 'INSERT INTO t VALUES (3)', 's', 'a stream is created while a function is being replaced');

sql($node, q{DROP VIEW s; SELECT follow('p', 'plain')});
overlap('CREATE OR REPLACE VIEW plain AS SELECT f(n) AS n FROM t', function('f', 'n + 3'));
keeps($node, 'INSERT INTO t VALUES (4)', 'p', 'a function is replaced while a view comes to use it');
overlap(function('g', 'n + 4'), 'CREATE OR REPLACE VIEW plain AS SELECT g(n) AS n FROM t');
keeps($node, 'INSERT INTO t VALUES (5)', 'p', 'and in the other order');

sql($node, q{DROP VIEW p; SELECT follow('q', 'plain')});
overlap('CREATE OR REPLACE VIEW plain AS SELECT g(n) AS n FROM lower_one', 'CREATE OR REPLACE VIEW lower_one AS SELECT -n AS n FROM t');
keeps($node, 'INSERT INTO t VALUES (6)', 'q', 'a view is replaced while another comes to read it');

sql($node, q{DROP VIEW q; SELECT follow('r', 'of_f')});
my $session = open_session($node);
session_sql($session, 'BEGIN;' . function('unrelated', 'n') . q{SELECT dynamic_tables.create_stream('other', 'of_nested')});
keeps($node, q{SET lock_timeout = '10s';} . function('f', 'n + 5'), 'r', 'a migration does not wait for other functions and streams');
session_sql($session, 'COMMIT');
close_session($session);

$node->stop;
done_testing();
