# pg_upgrade, from the same version or from the one whose programs are in the
# directory UPGRADE_FROM.  That installation must have the extension too.
#
# Tags: versions

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Moving qw(:all);
use PostgreSQL::Test::Utils;
use Slots qw(watch tables_seen);

local $ENV{no_proxy} = '*';
my $new_programs = (run_command([qw(pg_config --bindir)]))[0];
my $old_programs = $ENV{UPGRADE_FROM} // $new_programs;
my $new = configured_node('upgrade_new', @MOVING_SETTINGS);
my ($old, $definitions);

sub with_old_programs
{
	my ($function) = @_;
	local $ENV{PATH} = "$old_programs:$ENV{PATH}";
	local $ENV{INITDB_SHIM} = $ENV{UPGRADE_FROM} // $ENV{INITDB_SHIM} // $old_programs;

	return $function->();
}

sub has_checksums
{
	my ($node) = @_;

	return (run_command([ 'pg_controldata', $node->data_dir ]))[0] !~ /checksum version:\s+0/;
}

sub pg_upgrade
{
	my ($name, @options) = @_;
	my ($output, $errors) = run_command(
		[   qw(env --chdir), $new->basedir, qw(pg_upgrade --no-sync), @options,
			'--old-bindir', $old_programs, '--old-datadir', $old->data_dir, '--old-port', $old->port,
			'--new-bindir', $new_programs, '--new-datadir', $new->data_dir, '--new-port', $new->port,
			'--socketdir', $new->host
		]);

	return like("$output$errors", qr/Clusters are compatible|Upgrade Complete/, $name)
	  || diag(map { slurp_file($_) } glob $new->data_dir . '/pg_upgrade_output.d/*/{*.txt,log/*dump*.log}');
}

with_old_programs(
	sub {
		$old = configured_node('upgrade_old', @MOVING_SETTINGS);
		$old->start;
		create_pipeline($old);
		add_model($old);
		model_requests($old, 'first');
		$definitions = definitions($old);
		wait_until($old, 'SELECT count(*) > 0 FROM shop.beats');
		$old->stop;
	});
system_or_bail(qw(pg_checksums --disable --no-sync), $new->data_dir)
  if has_checksums($new) && !with_old_programs(sub { has_checksums($old) });

pg_upgrade('the check passes, with changes pending', '--check');
with_old_programs(
	sub {
		$old->start;
		streams_continue($old, 'after the check');

		# A change that capture may not get to before the shutdown.
		sql($old, 'UPDATE shop.orders SET amount = 1000 WHERE id = 1');

		# 15.20 gives every column of any table an option that later major versions refuse.
		sql($old, q{UPDATE pg_attribute SET attoptions = NULL WHERE attoptions::text ~ 'pg_attver'}) if $ENV{UPGRADE_FROM};
		$old->stop;
	});
pg_upgrade('the upgrade succeeds', '--link');

my $start = do { $new->start; sql($new, 'SELECT pg_postmaster_start_time()') };
watch($new);
tables_follow($new, 'upgraded');
tasks_run($new, 'upgraded');
is(definitions($new), $definitions, 'every definition is there');
is(sql($new, q{SELECT evtenabled FROM pg_event_trigger WHERE evtname = 'dynamic_tables_rewrite'}), 'A', 'as is the event trigger');
pipe_continues($new, 'upgraded');
is(model_requests($new, 'new'), 'new:Bearer secret', 'a model keeps its key, and a table its answers');
is(tables_seen($new), 'shop.beats shop.events shop.orders shop.reviews', q{another slot sees only the application's rows});
stream_is_stale($new, 'upgraded', 'copied or upgraded');
derived_stream_continues($new, 'upgraded');
is(sql($new, "SELECT count(*) FROM dynamic_tables.task_graph_runs WHERE scheduled_time < '$start'"),
	0, 'runs stay behind, since tasks have new OIDs');

# The manual table has not been refreshed, and its operator state had a column of this type.
sql($new, 'SET client_min_messages = warning; DROP TYPE shop.channel CASCADE');
is(sql($new, q{SELECT string_agg(name, ' ' ORDER BY name) FROM dynamic_tables.tables}),
	'large replies spending', 'dropping a type takes its dependents, and not the extension');

sql($new, 'SET client_min_messages = warning; DROP EXTENSION dynamic_tables CASCADE');
is(sql($new, q{SELECT relreplident FROM pg_class WHERE relname = 'orders'}), 'd', 'the source gets its replica identity back');

$new->stop;
done_testing();
