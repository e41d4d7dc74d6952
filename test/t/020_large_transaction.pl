# A transaction far larger than the memory allowed goes through capture and an
# incremental refresh.
#
# Tags: slow

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use PostgreSQL::Test::Utils;
use Refreshes qw(start_capture create_statement);

my $node = start_node('large', 'work_mem = 1MB', 'logical_decoding_work_mem = 1MB',
	'maintenance_work_mem = 4MB', 'jit = off');
start_capture($node);
sql($node,
		'CREATE TABLE documents (id int PRIMARY KEY, body text);'
	  . create_statement('copy', 'TABLE documents')
	  . create_statement('lengths', 'SELECT id % 50000 AS bucket, sum(length(body)) FROM documents GROUP BY 1'));

# The most private memory, in MB, that any server process holds while a session
# runs some statements.
sub peak_memory
{
	my ($statements) = @_;
	my ($session, $watcher) = (open_session($node), open_session($node));
	my $peak = 0;

	session_send($session, "$statements; CREATE TABLE done ()");
	until (session_sql($watcher, q{SELECT to_regclass('done') FROM pg_sleep(0.05)}))
	{
		for my $pid (split /\n/, session_sql($watcher, 'SELECT pid FROM pg_stat_activity'))
		{
			my ($kb) = (eval { slurp_file("/proc/$pid/status") } // '') =~ /^RssAnon:\s*(\d+)/m;

			$peak = $kb / 1024 if ($kb // 0) / 1024 > $peak;
		}
		$session->{process}->pump_nb;
		last if $session->{output} =~ /ERROR|FATAL/;
	}
	session_output($session);
	session_sql($session, 'DROP TABLE done');
	close_session($_) for $session, $watcher;
	return $peak;
}

my $start = sql($node, 'SELECT now()');

# About 130 MB of changes.
my $peak = peak_memory(
	q{
	BEGIN;
	INSERT INTO documents SELECT i, repeat(md5(i::text), 10) FROM generate_series(1, 200000) AS i;
	SAVEPOINT undone;
	DELETE FROM documents WHERE id % 10 = 0;
	ROLLBACK TO undone;
	UPDATE documents SET body = body || '.' WHERE id % 2 = 0;
	COMMIT;
	SELECT dynamic_tables.refresh('copy');
	UPDATE documents SET body = left(body, 300) WHERE id % 4 = 0;
	SELECT dynamic_tables.refresh('copy');
	SELECT dynamic_tables.refresh('lengths')});

is_exact($node, $_, "$_ is exact") for qw(copy lengths);
is(actions_since($node, $start), 'INCREMENTAL', 'every refresh is incremental');
SKIP:
{
	skip 'this system does not report memory as Linux does', 1 if !-e '/proc/self/status';
	skip 'AddressSanitizer holds on to freed memory', 1 if $ENV{ASAN_OPTIONS};
	ok($peak > 0 && $peak < 40, 'no process holds the transaction in memory') or diag("$peak MB");
}

$node->stop;
done_testing();
