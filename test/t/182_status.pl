# dtctl status, and dtctl serve without a browser: metrics, guards and outages.
#
# Needs: dot:graphviz, promtool

use strict;
use warnings;

use IPC::Run;
use JSON::PP;
use Test::More;

use Console qw(:all);
use DynamicTables qw(:all);
use Refreshes qw(start_capture);
use Tasks qw(:all);

my $node = start_task_node('status', 'dynamic_tables.suspend_after_failures = 0');
start_capture($node);

# Returns the exit status and all output.
sub run_with_input
{
	my ($input, @command) = @_;

	IPC::Run::run(\@command, '<', \$input, '>', \my $output, '2>&1');
	return ($? >> 8, $output);
}

sub dtctl
{
	my (@arguments) = @_;

	return run_with_input('', 'dtctl', '-d', $node->connstr('postgres'), @arguments);
}

sub passes_promtool
{
	my ($metrics, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is(join(' ', run_with_input($metrics, $ENV{PROMTOOL}, qw(check metrics))), '0 ', $name);
}

my $name = qq{a"b'<i>\\N&amp;\n\e[0m];};
my $identifier = '"' . $name =~ s/"/""/gr . '"';
my $literal = "\$name\$$identifier\$name\$";
sql(
	$node, qq{
	CREATE TABLE source (amount text);
	INSERT INTO source VALUES (1);
	SELECT create_warehouse($literal);
	SELECT create_dynamic_table($literal, 'SELECT amount::int FROM source', '1 hour', $literal);
	SELECT add_expectation($literal, $literal, 'amount > 0');
	SELECT create_dynamic_table('plain', 'TABLE source', '1 hour');
	SELECT create_stream('changes', 'source');
	SELECT create_pipe('feed', 'source');
	CREATE ROLE reader LOGIN;
	GRANT SELECT ON plain TO reader});

my ($status, $output) = dtctl('status');
is($status, 0, 'status succeeds while all is well');
like($output, qr/\ANAME +KIND +STATE +LAG +TARGET\n.*^public[.]plain +dynamic table +OK +[\d.]+ m?s +1 hour\n.*^All is well[.]\n\z/ms,
	'and lists each lag');

sql($node, "SELECT alter_dynamic_table($literal, '100 ms'); INSERT INTO source VALUES (\$name\$$name\$name\$)");
wait_until($node, q{SELECT count(*) = 1 FROM lineage WHERE state = 'FAILING'});
my $spelled = q{a"b'<i>\N&amp;\n\x1B[0m];};
($status, $output) = dtctl('status');
is($status, 1, 'it fails with a table');
like($output, qr/^ERROR public[.].*: its refresh fails: .* "\Q$spelled\E"\n    It keeps/m, 'and gives the error and the hint');
unlike($output, qr/\e/, 'with no control character');

($status, $output) = dtctl(qw(status --json));
my $report = decode_json($output);
my ($failing) = grep { $_->{name} eq $name } @{ $report->{objects} };
ok($status == 1 && !$report->{healthy} && $report->{reachable}, 'the JSON has the verdict');
like($failing->{error}, qr/"\Q$name\E"/, 'and the name and the error, unharmed');
is($report->{problems}[0]{object}, "public.$identifier", 'and the problem');

# Graphviz says which lines of text it would draw.
my $drawing = decode_json((run_with_input(sql($node, q{SELECT graph('dot')}), qw(dot -Tjson)))[1]);
my @labels = map { $_->{text} // () } map { @{ $_->{_ldraw_} } } @{ $drawing->{objects} };
is(scalar @{ $drawing->{objects} }, sql($node, 'SELECT count(*) FROM lineage'), 'a name adds no node in DOT');
ok(grep({ $_ eq 'public."' . $spelled =~ s/"/""/r . '"' } @labels), 'and is drawn as it is') or diag explain \@labels;

my $console = start_console($node, qw(--allow-host console.test));
my (undef, $metrics, $headers) = request($console, '/metrics');
my $label = $name =~ s/(["\\])/\\$1/gr =~ s/\n/\\n/r;
passes_promtool($metrics, 'the metrics pass promtool');
like($metrics, qr/^dynamic_tables_up 1$/m, 'the database is up');
like($metrics, qr/^\Qdynamic_tables_state{schema="public",name="$label",kind="dynamic_table",state="FAILING"} 1\E$/m, 'a name stays in its label');
like($metrics, qr/^dynamic_tables_target_lag_seconds[{].*name="plain"[}] 3600$/m, 'lags are in seconds');
like($metrics, qr/^dynamic_tables_problems[{]severity="error"[}] 1$/m, 'problems are counted');
my %series;
is_deeply([ grep { !/^#/ && $series{s/ \S+\z//r}++ } split /\n/, $metrics ], [], 'no series comes twice');
like($headers, qr/^Content-Security-Policy: default-src 'self'/m, 'a page may load nothing from elsewhere');

for (
	[ 'localhost:1', 200 ], [ '[::1]:80', 200 ], [ 'Console.Test', 200 ], [ 'other.test', 403 ], [ 'localhost.other.test', 403 ],
	[ 'localhost:80@other.test', 403 ], [ '[::1', 403 ], [ '', 403 ], [ undef, 403 ])
{
	is((request($console, '/api/pipeline', host => $_->[0]))[0], $_->[1], "Host: @{[ $_->[0] // 'none' ]} gets $_->[1]");
}
is((request($console, '/api/pipeline', method => 'POST'))[0], 405, 'nothing can be posted');
is((request($console, '/../main.js'))[0], 404, 'only the files of the page are served');
is(join(' ', (request($console, '/api/table?id=%27%3B%FF'))[ 0, 1 ]), '200 null', 'an unknown table has no details');
like((dtctl('serve', '--listen', $console->{port}))[1], qr/could not listen on port $console->{port} .* in use/, 'a port in use is reported');
like((dtctl(qw(serve --listen 127.0.0.1:70000)))[1], qr/must be a whole number/, 'and so is one out of range');

my $limited = start_console($node, '-d', $node->connstr('postgres') . ' user=reader');
my $hidden = sql($node, "SELECT id FROM lineage WHERE state = 'FAILING'");
my @answers = map { [ request($limited, $_) ] } qw(/api/pipeline /api/layout /api/tasks /api/ingestion), "/api/table?id=$hidden";
is_deeply([ map { $_->[0] } @answers ], [ (200) x @answers ], 'the console serves a role without privileges');
is_deeply([ map { $_->{name} } @{ decode_json($answers[0][1])->{graph}{nodes} } ], ['plain'], 'which sees its one table');
unlike(join('', map { $_->[1] } @answers), qr/<i>|$hidden|"changes"|"source"|"feed"/, 'and nothing of the others');
stop_program($limited);

{
	my ($dtctl) = grep { -x } map { "$_/dtctl" } split /:/, $ENV{PATH};
	local $ENV{PATH} = $dtctl =~ s{/dtctl\z}{}r;
	my $bare = start_console($node);

	like((request($bare, '/api/layout'))[1], qr/Install Graphviz/, 'without Graphviz, it says what is missing');
	stop_program($bare);
}

my $text = start_program(qw(dtctl status --watch --interval 1 -d), $node->connstr('postgres'));
my $json = start_program(qw(dtctl status --watch --interval 1 --json -d), $node->connstr('postgres'));
ok(await_output($text, qr/(FAILING)/) && await_output($json, qr/("reachable": true)/), '--watch reports');

$node->stop('immediate');
ok(await_output($text, qr/(The database is unreachable)/) && await_output($json, qr/("reachable": false)/), 'and notices an outage');
($status, $output) = dtctl(qw(status --json));
ok($status == 2 && decode_json($output)->{error} =~ /connection .* failed/, 'in which status exits with 2, and says why');
is((request($console, '/api/pipeline'))[0], 503, 'the console says so too');
$metrics = (request($console, '/metrics'))[1];
like($metrics, qr/^dynamic_tables_up 0\n\z/m, 'and so do the metrics');
passes_promtool($metrics, 'which still pass promtool');

$node->start;
sql($node, qq{DELETE FROM source WHERE amount <> '1'; SELECT refresh($literal), alter_dynamic_table($literal, '1 hour')});
ok(await_output($text, qr/(All is well)/) && await_output($json, qr/("healthy": true)/), '--watch recovers');
is((request($console, '/api/pipeline'))[0], 200, 'and so does the console');
stop_program($_) for $text, $json;

is(sql($node, q{SELECT bool_and(pg_terminate_backend(pid, 60000)) IS NOT NULL FROM pg_stat_activity WHERE query = 'ROLLBACK'}),
	't', 'the server hangs up between two requests');
is((request($console, '/api/pipeline'))[0], 200, 'which goes unnoticed');
ok(stop_program($console), 'the console exits cleanly on a signal');

($status, $output) = dtctl('status', '-d', $node->connstr('template1'));
like("$status $output", qr/\A1 .*extension "dynamic_tables" is not installed in database "template1"/, 'a missing extension is named');

$node->stop;
done_testing();
