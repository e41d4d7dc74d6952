# Two consumers compete for one stream while four writers change its source.
# Each change must arrive exactly once, by INSERT and by MERGE.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Workload qw(start_writers stop_writers);

my $node = start_node('consumers');

# The targets have no constraint, so a change that came twice would show.
sql(
	$node, q{
	CREATE TABLE events (id bigserial PRIMARY KEY, writer int);
	CREATE TABLE delivered (id bigint, consumer int);
	CREATE TABLE accounts (id int PRIMARY KEY, balance bigint);
	CREATE TABLE mirror (id int, balance bigint, consumer int);
	CREATE TABLE anomalies (id int);
	CREATE TABLE merges (consumer int);
	SELECT dynamic_tables.create_stream('new_events', 'events');
	SELECT dynamic_tables.create_stream('account_changes', 'accounts', collapse_updates => true);

	CREATE FUNCTION anomaly(id int) RETURNS int LANGUAGE sql AS 'INSERT INTO anomalies VALUES (id) RETURNING id';
	CREATE PROCEDURE deliver(consumer int) LANGUAGE plpgsql AS $$
	BEGIN
		INSERT INTO delivered SELECT id, consumer FROM new_events;
	END $$;
	CREATE PROCEDURE merge_changes(who int) LANGUAGE plpgsql AS $$
	BEGIN
		MERGE INTO mirror USING account_changes AS s ON mirror.id = s.id
		WHEN MATCHED AND metadata$action = 'DELETE' AND mirror.balance = s.balance THEN DELETE
		WHEN MATCHED AND metadata$action = 'UPDATE' AND mirror.balance <> s.balance THEN UPDATE SET balance = s.balance
		WHEN NOT MATCHED AND metadata$action = 'INSERT' THEN INSERT VALUES (s.id, s.balance)
		WHEN MATCHED THEN UPDATE SET id = anomaly(s.id)
		WHEN NOT MATCHED THEN INSERT VALUES (anomaly(s.id));
		INSERT INTO merges SELECT who WHERE FOUND;
	END $$});

my $writers = start_writers(
	$node, <<'END', '--client', 4, '--rate', 600);
\set id random(1, 200)
\set dice random(1, 10)
BEGIN;
INSERT INTO events (writer) VALUES (:client_id);
\if :dice <= 2
DELETE FROM accounts WHERE id = :id;
\else
INSERT INTO accounts VALUES (:id, txid_current()) ON CONFLICT (id) DO UPDATE SET balance = excluded.balance;
\endif
SAVEPOINT undone;
INSERT INTO events (writer) VALUES (-1);
ROLLBACK TO undone;
\if :dice = 10
ROLLBACK;
\else
COMMIT;
\endif
END

my $consumers = start_writers(
	$node, <<'END', '--client', 2);
\set dice random(1, 5)
CALL deliver(:client_id);
CALL merge_changes(:client_id);
\if :dice = 1
BEGIN;
CALL deliver(-1);
CALL merge_changes(-1);
ROLLBACK;
\endif
END

# Each consumer has to have had a real share of both.
wait_until(
	$node, q{
	SELECT (SELECT count(*) = 2 FROM (SELECT FROM delivered GROUP BY consumer HAVING count(*) > 500) AS busy)
	   AND (SELECT count(*) = 2 FROM (SELECT FROM merges GROUP BY consumer HAVING count(*) > 50) AS busy)});
$consumers->{process}->signal('TERM');
is(stop_writers($writers), '', 'the writers meet no error');
is(stop_writers($consumers), '', 'nor do the consumers');

sql($node, 'CALL deliver(0); CALL merge_changes(0)');
is(difference($node, '(SELECT id FROM delivered)', 'SELECT id FROM events'), '', 'INSERT delivers each row once');
is(difference($node, '(SELECT id, balance FROM mirror)', 'TABLE accounts'), '', 'MERGE keeps an exact copy');
is(sql($node, 'SELECT count(*) FROM anomalies'), '0', 'and meets no change twice or out of turn');
is(sql($node, 'SELECT sum(pending_changes) FROM dynamic_tables.streams'), '0', 'nothing is left');
becomes($node, 'SELECT sum(logged_batches) FROM dynamic_tables.sources', '0', 'the log is trimmed');

$node->stop;
done_testing();
