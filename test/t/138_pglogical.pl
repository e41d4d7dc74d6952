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

	return create_statement("${table}_total", "SELECT sum(n), sum(id) AS ids FROM $table", 'incremental');
}

my $identities = q{SELECT string_agg(relreplident, '' ORDER BY relname) FROM pg_class WHERE relname IN ('added', 'early', 'late')};
my $subscribe = "SELECT pglogical.create_subscription('feed', \$\$@{[ $provider->connstr('postgres') ]}\$\$, synchronize_data => false)";

sql($provider, q{SELECT pglogical.replication_set_add_table('default', 'early')});
sql($subscriber, 'CREATE EXTENSION dynamic_tables');
start_capture($subscriber);
sql($subscriber, total_of('early') . total_of('added') . q{SELECT dynamic_tables.create_stream('changes', 'early')});
sql($subscriber, $subscribe);
wait_until($subscriber, q{SELECT status = 'replicating' FROM pglogical.show_subscription_status()});
replicates('early', 'a table that was tracked before the subscription is replicated');
is(sql($subscriber, 'SELECT id, n, metadata$action FROM changes ORDER BY 3, 1'),
	"1|0|DELETE\n2|0|DELETE\n1|1|INSERT\n12|1|INSERT", 'and its stream has whole old rows');

sql($subscriber, 'ALTER TABLE early SET (fillfactor = 90)');
replicates('early', 'also after the table is altered between two transactions');

# The worker has begun its transaction, and learns of the change as it gets the lock.
my $session = open_session($subscriber);
session_sql($session, 'BEGIN; LOCK early; ALTER TABLE early SET (fillfactor = 80)');
sql($provider, 'UPDATE early SET n = 50');
wait_until($subscriber, q{SELECT count(*) = 1 FROM pg_locks WHERE relation = 'early'::regclass AND mode = 'RowExclusiveLock' AND NOT granted});
session_sql($session, 'COMMIT');
close_session($session);
becomes($subscriber, 'SELECT min(n) FROM early', 50, 'or while the worker waits for it');

sql(
	$provider, q{
	BEGIN;
	UPDATE early SET n = 51;
	SELECT pglogical.replicate_ddl_command('ALTER TABLE public.early ADD note text');
	UPDATE early SET note = 'new';
	COMMIT});
replicates('early', 'or by the worker itself');

sql($provider, 'CREATE EXTENSION dynamic_tables');
start_capture($provider);
sql($provider, join '', map { total_of($_) } qw(early late added));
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
for my $node ($provider, $subscriber)
{
	is(sql($node, $identities), 'fff', "the tables of the @{[ $node->name ]} are still tracked");
	is(refresh($node, $_)->{outcome} . difference($node, $_), 'INCREMENTAL', "and $_ is exact and incremental")
	  for qw(early_total late_total added_total);
}

sql($subscriber, 'CREATE UNIQUE INDEX late_id ON late (id);
	SET client_min_messages = warning; ALTER TABLE late REPLICA IDENTITY USING INDEX late_id, DROP CONSTRAINT late_pkey');
replicates('late', 'an identity index serves as a primary key does');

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

$subscriber->append_conf('postgresql.conf', "pglogical.use_spi = on\npglogical.conflict_resolution = error");
$subscriber->restart;
replicates('early', 'a worker that applies changes with SQL finds the key too');

$_->stop for $subscriber, $provider;
done_testing();
