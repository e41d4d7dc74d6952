# Whole Snowflake scripts, through dtctl run, execute() and translate().

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use IPC::Run;
use PostgreSQL::Test::Utils;

my $node = start_node('snowflake');

# Returns the exit status, what it printed without padding, and its messages.
sub dtctl_run
{
	my ($file, $input) = @_;
	my ($output, $errors);

	IPC::Run::run([ 'dtctl', 'run', '-d', $node->connstr('postgres'), $file ], '<', \($input // ''), '>', \$output, '2>', \$errors);
	return ($? >> 8, $output =~ s/[ ]*([|\n])[ ]*/$1/gr, $errors);
}

sub has_lines
{
	my ($output, $name, @lines) = @_;
	my $wanted = join "\n", @lines;

	return like($output, qr/^\Q$wanted\E$/m, $name);
}

my @gold = (
	[ '2025-03-01|2|1|50.0|Android, iOS', '2025-03-02|1|1|100.0|unknown' ],
	[ 'Ada|55.00|3.000000|3|regular', 'Bruno|12.50|1.000000|21|occasional' ]);
my $gold_rows = join "\n", map { @{$_} } @gold;
my $read_gold = 'TABLE gold.daily_activity ORDER BY 1; TABLE gold.reader_value ORDER BY 1';
my $drop_layers = 'SET client_min_messages = warning; DROP SCHEMA bronze, silver, gold CASCADE';

my ($status, $output, $errors) = dtctl_run('examples/snowflake/medallion.sql');
is($status, 0, 'the medallion script runs') or diag($errors);
has_lines($output, 'and prints a gold table', @{$_}) for @gold;
has_lines($output, 'and the history of its refreshes', 'DAILY_ACTIVITY|INCREMENTAL|1', 'READER_VALUE|INCREMENTAL|1');
like($errors, qr/^NOTICE: .* AUTO_SUSPEND .* ignored [ ] \(line [ ] 5, [ ] column [ ] 77\)$/mx, 'and its notices');

my $since = sql($node, 'SELECT now()');
sql(
	$node, q{
	DELETE FROM bronze.raw_events WHERE load_id = 3;
	UPDATE bronze.raw_events SET payload = jsonb_set(payload, '{items, 0, qty}', '5') WHERE load_id = 1;
	REFRESH MATERIALIZED VIEW gold.daily_activity;
	REFRESH MATERIALIZED VIEW gold.reader_value});
is_exact($node, $_, "$_ follows later changes") for qw(silver.events silver.order_lines gold.daily_activity gold.reader_value);
is(actions_since($node, $since), 'INCREMENTAL', 'and does so incrementally');

my $medallion = '$script$' . slurp_file('examples/snowflake/medallion.sql') . '$script$';
sql($node, "$drop_layers; SELECT count(*) FROM dynamic_tables.execute($medallion)");
is(sql($node, $read_gold), $gold_rows, 'execute() comes to the same rows in one transaction');
sql($node, $drop_layers);
sql($node, sql($node, "SELECT dynamic_tables.translate($medallion)"));
is(sql($node, $read_gold), $gold_rows, 'and so does psql, from what translate() gives');

($status, $output, $errors) = dtctl_run('examples/snowflake/stream_and_merge.sql');
is($status, 0, 'the stream script runs') or diag($errors);
is(join('; ', $output =~ /^(\w+: .*)$/mg), 'first: 3 new versions; second: nothing to do; third: 1 new versions',
	'its procedure sees what each earlier statement committed');
is(difference($node, 'cdc.members_copy', 'TABLE cdc.members'), '', 'its MERGE keeps a copy');
has_lines($output, 'and it keeps a history', '1|basic|f', '1|gold|t', '2|basic|f', '3|gold|t');
is(sql($node, "CALL cdc.record_tiers('psql')"), 'psql: nothing to do', 'PostgreSQL can call the procedure too');

($status, $output, $errors) = dtctl_run('examples/snowflake/task_graph.sql');
is($status, 0, 'the task script runs') or diag($errors);
becomes(
	$node,
	'SELECT step, note FROM metering.run_log ORDER BY id',
	"check|A reading is over the limit\nreport|east=80.0 west=160.0\nfinish|4 loaded",
	'and so does its graph');
($status, $output) = dtctl_run(
	'-', q{
	SELECT task_name, state, query_id IS NOT NULL, started_time <= completed_time
	FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY(TASK_NAME => 'REPORT',
		SCHEDULED_TIME_RANGE_START => DATEADD('hour', -1, CURRENT_TIMESTAMP()), RESULT_LIMIT => 10));
	SELECT task_name, query_id = run_id::text, started_time = query_start_time FROM dynamic_tables.task_history('metering.report')});
has_lines($output, 'task history has the columns that tutorials select', 'REPORT|SUCCEEDED|t|t');
has_lines($output, 'under its own name too', 'report|t|t');
becomes(
	$node,
	q{SELECT dynamic_tables.execute($$SELECT DISTINCT root_task_name FROM TABLE(INFORMATION_SCHEMA.COMPLETE_TASK_GRAPHS())
		UNION ALL SELECT state FROM TABLE(INFORMATION_SCHEMA.CURRENT_TASK_GRAPHS(ROOT_TASK_NAME => 'REPORT'))$$)},
	'{"root_task_name":"LOAD_READINGS"}',
	'the run is among the complete graphs');

# One script, written in several ways
my $plain = <<'END';
Create Or Replace Table Notes (V Variant); -- it's a comment; and no statement
Insert Into Notes Select Parse_Json('{"1": 3}');
Create Or Replace Procedure Half() Returns Float Language Sql As Begin
  Return (Select V:"1" / 2 From Notes); -- 1.5
End;
Call Half();
END
my %spellings = (
	'as it is' => $plain,
	'with CRLF' => $plain =~ s/\n/\r\n/gr,
	'with a byte-order mark' => "\xEF\xBB\xBF$plain",
	'with // comments' => $plain =~ s{--}{//}gr,
	'with a $$ body' => $plain =~ s/(Begin.*End;)/\$\$$1\$\$;/sr,
	'in upper case' => uc $plain,
	'in lower case' => lc $plain,
	'with no final semicolon' => $plain =~ s/;\n\z//r);
for my $spelling (sort keys %spellings)
{
	my $hex = unpack 'H*', $spellings{$spelling};

	is(join('|', dtctl_run('-', $spellings{$spelling})), "0|half\n----\n1.5\n(1 row)\n\n|", "dtctl runs a script $spelling");
	is(sql($node, "SELECT dynamic_tables.execute(convert_from('\\x$hex', 'UTF8'))"), '{"half":1.5}', 'and so does execute()');
}

($status, $output, $errors) = dtctl_run('-', <<'END');
CREATE TABLE steps (n INT);
INSERT INTO steps VALUES (1);
BEGIN; INSERT INTO steps VALUES (2); ROLLBACK;
BEGIN TRANSACTION; INSERT INTO steps VALUES (3);
SELECT IFF(n > 0,
           nonesuch, 0) FROM steps;
INSERT INTO steps VALUES (4);
END
is($status, 3, 'an error ends a script');
like($errors, qr/"nonesuch" [ ] does [ ] not [ ] exist [ ] \(line [ ] 6, [ ] column [ ] 12\)/x, 'with its place');
is(sql($node, 'TABLE steps'), '1', 'and what was committed stays');

($status, $output, $errors) = dtctl_run('-', 'INSERT INTO steps VALUES (5); CREATE OR REPLACE TABLE steps (n nonesuch)');
is(sql($node, 'SELECT sum(n) FROM steps'), '6', 'a failed replacement keeps the old table');
($status, $output, $errors) = dtctl_run('-', "INSERT INTO steps VALUES (6);\n  CREATE STAGE s; SELECT 'open");
like($errors, qr/CREATE [ ] STAGE [ ] is [ ] not [ ] supported [ ] \(line [ ] 2, [ ] column [ ] 3\)$/mx, 'a refusal has its place too');
is(sql($node, 'SELECT sum(n) FROM steps'), '12', 'and comes only when its statement is reached');
($status, $output, $errors) = dtctl_run('nonesuch.sql');
like("$status $errors", qr/^1 .*could not open file/, 'a missing file is an error');

$node->stop;
done_testing();
