# pglogical goes on replicating, with the extension on its provider and on its
# subscriber, whichever came first.
#
# Needs: pglogical
# Tags: slow

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Moving qw(error_of);
use PostgreSQL::Test::Utils;
use Refreshes qw(start_capture create_statement refresh);
use Slots qw(allow_plugins);

plan skip_all => 'this PostgreSQL has no pglogical' if !-e (run_command([qw(pg_config --pkglibdir)]))[0] . '/pglogical.so';

my ($provider, $subscriber) =
  map { configured_node($_, q{shared_preload_libraries = 'pglogical, dynamic_tables'}, 'max_worker_processes = 16') } qw(provider subscriber);

for my $node ($provider, $subscriber)
{
	allow_plugins($node, 'pglogical_output');
	$node->start;
	sql($node, join '', map { "CREATE TABLE $_ (id int PRIMARY KEY, n int); INSERT INTO $_ VALUES (1, 0), (2, 0);" } qw(early late added));
	sql($node, "CREATE EXTENSION pglogical; SELECT pglogical.create_node('@{[ $node->name ]}', \$\$@{[ $node->connstr('postgres') ]}\$\$)");
}

# Update a key and a value, insert and delete, and wait until the subscriber agrees.
sub replicates
{
	my ($table, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	sql(
		$provider, qq{
		UPDATE $table SET n = n + 1;
		UPDATE $table SET id = id + 10 WHERE id = (SELECT max(id) FROM $table);
		INSERT INTO $table VALUES (0, 0);
		DELETE FROM $table WHERE id = 0});
	return becomes($subscriber, "TABLE $table ORDER BY id", sql($provider, "TABLE $table ORDER BY id"), $name);
}

sub total_of
{
	my ($table) = @_;

	return create_statement("${table}_total", "SELECT sum(n), sum(id) AS ids FROM $table", 'auto');
}

my $identities = q{SELECT string_agg(relreplident, '' ORDER BY relname) FROM pg_class WHERE relname IN ('added', 'early', 'late')};
my $subscribe = "SELECT pglogical.create_subscription('feed', \$\$@{[ $provider->connstr('postgres') ]}\$\$, synchronize_data => false)";

sql($provider, q{SELECT pglogical.replication_set_add_table('default', 'early')});
sql($subscriber, 'CREATE EXTENSION dynamic_tables');
start_capture($subscriber);
sql($subscriber, total_of('early') . total_of('added') . q{SELECT dynamic_tables.create_stream('changes', 'early')});
like(error_of($subscriber, $subscribe), qr/stream public.changes needs REPLICA IDENTITY FULL.*pglogical/s,
	'a subscription that would make a stream stale is refused');
is( sql($subscriber, "SELECT dynamic_tables.drop_stream('changes') \\gset\nSET client_min_messages = warning; BEGIN; $subscribe \\gset\n$identities; COMMIT"),
	'ddd', 'otherwise sources get their keys back with it');
wait_until($subscriber, q{SELECT status = 'replicating' FROM pglogical.show_subscription_status()});
replicates('early', 'a table that was tracked before the subscription is replicated');

sql($provider, 'CREATE EXTENSION dynamic_tables');
start_capture($provider);
sql($provider, join '', map { total_of($_) =~ s/'auto'/'incremental'/r } qw(early late added));
replicates('early', 'and goes on when it is tracked on the provider too');

like(error_of($provider, q{SELECT pglogical.replication_set_add_table('default', 'late', columns => '{n}')}),
	qr/REPLICA IDENTITY columns must be replicated/, 'the provider still knows the key of a tracked table');
sql($provider, q{SELECT pglogical.replication_set_add_table('default', 'late')});
sql($subscriber, total_of('late'));
replicates('late', 'a table that is tracked after the subscription is replicated');

sql($provider, q{
	DROP MATERIALIZED VIEW anchor;
	DROP TABLE anchor_source;
	SELECT pglogical.replication_set_add_all_tables('default', '{public}');
	SELECT pglogical.alter_replication_set('default', replicate_truncate => false)});
replicates('added', 'as is one that the provider adds later');
is(sql($provider, $identities), 'fff', q{the provider's tables are still tracked});

for my $table (qw(early_total late_total added_total))
{
	is(refresh($provider, $table)->{outcome} . difference($provider, $table), 'INCREMENTAL', "$table is exact and incremental on the provider");
	refresh($subscriber, $table);
	is_exact($subscriber, $table, 'and exact on the subscriber');
}
like(sql($subscriber, q{SELECT refresh_mode, refresh_mode_reason FROM dynamic_tables.tables WHERE name = 'early_total'}),
	qr/pglogical/, 'where it says why it reads its source whole');
like(error_of($subscriber, q{SELECT dynamic_tables.create_stream('changes', 'late')}), qr/pglogical/, 'a stream on such a table is refused');

# The session drops its temporary table as it dies, in a transaction that commits.
sql(
	$provider, q{
	CREATE FUNCTION die_at(n bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60) WHERE n > 1000;
		RETURN n;
	END $$;
	CREATE INDEX ON early_total (die_at(sum));
	UPDATE early SET n = 1000});
$provider->psql('postgres', q{CREATE TEMP TABLE scratch (); SELECT dynamic_tables.refresh('early_total')}, on_error_stop => 0);
wait_until($provider, q{SELECT count(*) = 0 FROM pg_class WHERE relname = 'scratch'});
replicates('early', 'a session that is terminated as it writes a dynamic table does no harm');

sql($provider, 'SET client_min_messages = warning; DROP EXTENSION dynamic_tables CASCADE');
replicates('early', 'nor does dropping the extension');
unlike(slurp_file($subscriber->logfile), qr/pglogical apply.*ERROR|apply worker.*exiting with error/, 'the apply worker never failed');

sql($subscriber, q{SELECT pglogical.drop_subscription('feed'); SELECT dynamic_tables.refresh('early_total')});
is(sql($subscriber, q{SELECT relreplident FROM pg_class WHERE relname = 'early'}), 'f', 'without the subscription, tracking starts again');

$_->stop for $subscriber, $provider;
done_testing();
