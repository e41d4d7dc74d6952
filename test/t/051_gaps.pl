# Where changes were lost, a table rebuilds once and says why.  Where a process
# merely died, nothing is lost.

use strict;
use warnings;

use DynamicTables qw(:all);
use Test::More;

my $node = start_node('gaps');
my $refresh = "SELECT refresh_action, state_message FROM dynamic_tables.refresh('total')";
my $lost = 'REINITIALIZE|"t" has changes that are missing from the log';

sql(
	$node, q{
	CREATE TABLE t (v int);
	SELECT dynamic_tables.create_dynamic_table('total', 'SELECT sum(v) FROM t', 'manual')});

sub is_incremental
{
	my ($name, $database) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	is(sql($node, "INSERT INTO t VALUES (1); $refresh", $database), 'INCREMENTAL|', $name);
	return is_exact($node, 'total', 'and is exact', $database);
}

# Write a row and run a statement while no capture worker holds the slot.
sub behind_capture
{
	my ($statement) = @_;

	sql($node, "ALTER SYSTEM SET shared_preload_libraries = 'plpgsql'");
	$node->restart;
	sql($node, "INSERT INTO t VALUES (10); $statement; ALTER SYSTEM RESET shared_preload_libraries");
	$node->restart;
	return;
}

is_incremental('a table starts incremental');

for my $process (qw(capture scheduler launcher))
{
	my $find = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'dynamic_tables $process'";
	my $pid = sql($node, $find);

	sql($node, "INSERT INTO t VALUES (100); SELECT pg_terminate_backend($pid, 60000)");
	is_incremental("it stays so when the $process is terminated");
	wait_until($node, "SELECT EXISTS ($find)");
}

behind_capture('SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots');
is(sql($node, $refresh), $lost, 'a dropped slot makes it rebuild');
is_incremental('once');

behind_capture(
	q{SELECT pg_switch_wal();
	SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn()) FROM pg_replication_slots;
	CHECKPOINT});
is(sql($node, $refresh), $lost, 'so does a slot that was advanced');
is_incremental('once');

# A copy of the database has the log and the offsets, but no slot.
sql($node, 'INSERT INTO t VALUES (1000)');
sql($node, 'CREATE DATABASE copy TEMPLATE postgres', 'template1');
is(sql($node, $refresh, 'copy'), 'REINITIALIZE|its database was copied or upgraded', 'a copy of the database rebuilds');
is_incremental('once', 'copy');
is_incremental('while the original carries on');

sql($node, 'ALTER DATABASE copy RENAME TO renamed');
is_incremental('a renamed database carries on', 'renamed');

# The extension lies in the public schema, and goes with it.
sql($node, 'CREATE SCHEMA kept; ALTER TABLE t SET SCHEMA kept; DROP SCHEMA public CASCADE', 'renamed');
is(sql($node, "SELECT relreplident FROM pg_class WHERE oid = 'kept.t'::regclass", 'renamed'),
	'd', 'a cascade that takes the extension gives a source its identity back');
becomes($node, 'SELECT database FROM pg_replication_slots', 'postgres', 'and drops the slot');

# An open transaction, in any database, does not hold up the making of a slot.
my $blocker = open_session($node);
session_sql($blocker, 'BEGIN; SELECT pg_current_xact_id()');
sql(
	$node, q{
	CREATE SCHEMA public;
	CREATE EXTENSION dynamic_tables;
	CREATE TABLE t (v int);
	SELECT dynamic_tables.create_dynamic_table('total', 'SELECT sum(v) FROM t', 'manual');
	INSERT INTO t VALUES (1)}, 'renamed');
is(sql($node, $refresh, 'renamed'), 'INCREMENTAL|', 'a table is incremental beside an older transaction');
is_exact($node, 'total', 'and is exact', 'renamed');
close_session($blocker);

done_testing();
