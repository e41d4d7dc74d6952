# Streams go on after pg_upgrade under live writers, from the same version or
# from the one whose programs are in the directory UPGRADE_FROM.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use PostgreSQL::Test::Utils;
use StreamCopies qw(:all);
use Workload qw(start_writers);

my $new_programs = (run_command([qw(pg_config --bindir)]))[0];
my $old_programs = $ENV{UPGRADE_FROM} // $new_programs;
my $new = configured_node('upgrade_new');
my $old;

sub has_checksums
{
	my ($node) = @_;

	return (run_command([ 'pg_controldata', $node->data_dir ]))[0] !~ /checksum version:\s+0/;
}

my $had_checksums = do
{
	local $ENV{PATH} = "$old_programs:$ENV{PATH}";
	local $ENV{INITDB_SHIM} = $ENV{UPGRADE_FROM} // $ENV{INITDB_SHIM} // $old_programs;

	$old = configured_node('upgrade_old', 'autovacuum = off');
	$old->start;
	create_copies($old);
	sql($old, $WRITES x 5);
	catch_up($old);
	sql($old, $WRITES . q{SELECT dynamic_tables.refresh('derived')});

	sql($old, q{CREATE TABLE passed (id int); INSERT INTO passed VALUES (0); SELECT dynamic_tables.create_stream('of_passed', 'passed', append_only => true)});

	# 15.20 gives every column of any table an option that later major versions refuse.
	sql($old, q{UPDATE pg_attribute SET attoptions = NULL WHERE attoptions::text ~ 'pg_attver'}) if $ENV{UPGRADE_FROM};
	my $writers = start_writers($old, "BEGIN; $WRITES COMMIT;", '--client', 2);
	wait_until($old, 'SELECT count(*) > 100 FROM inserted');
	$old->stop;
	$writers->{process}->finish;

	# The old cluster runs once more, without the library.
	$old->append_conf('postgresql.conf', q{shared_preload_libraries = ''});
	$old->start;
	sql($old, 'INSERT INTO passed VALUES (1); DELETE FROM passed WHERE id = 1; VACUUM passed');
	$old->stop;
	$old->append_conf('postgresql.conf', q{shared_preload_libraries = 'dynamic_tables'});
	has_checksums($old);
};
system_or_bail(qw(pg_checksums --disable --no-sync), $new->data_dir) if has_checksums($new) && !$had_checksums;
command_ok(
	[   qw(env --chdir), $new->basedir, qw(pg_upgrade --no-sync --link),
		'--old-bindir', $old_programs, '--old-datadir', $old->data_dir, '--old-port', $old->port,
		'--new-bindir', $new_programs, '--new-datadir', $new->data_dir, '--new-port', $new->port,
		'--socketdir', $new->host
	],
	'the upgrade succeeds');

$new->start;
sql($new, $WRITES);
is(sql($new, q{SELECT dynamic_tables.stream_has_data('of_passed'); DROP VIEW of_passed}), 't', 'a row that came and went after the last capture is a gap');
copies_agree($new, 'upgraded');
catch_up($new);
sql($new, $WRITES . q{SELECT dynamic_tables.refresh('derived')});
copies_agree($new, 'after consuming');

$new->stop;
done_testing();
