# A dynamic table's rows, and a stream's, do not depend on the session that
# computes them: settings come from the definition or from the owner's defaults.

use strict;
use warnings;

use DynamicTables qw(:all);
use Test::More;

my $node = start_node('callers_settings', q{search_path = 'public, dynamic_tables'}, q{site.name = 'from the file'});

# Output and errors of statements in a new session of a role.
sub as
{
	my ($role, $statements) = @_;
	my (undef, $output, $error) =
	  $node->psql('postgres', $statements, extra_params => [ '-U', $role ], on_error_stop => 0);

	return join "\n", grep { $_ ne '' } $output =~ s/\A\n+//r =~ s/\n\n+/\n/gr, $error;
}

# Statements by which north makes a table that guest may read and build on.
sub publish
{
	my ($name, $query, $lag) = @_;

	$lag //= 'downstream';
	return qq{
		SELECT create_dynamic_table('$name', \$q\$$query\$q\$, '$lag'), allow_tracking('$name', 'guest');
		GRANT SELECT ON $name TO guest;};
}

# The rows of north's table after a session of guest, with these settings, has refreshed it.
sub refreshed_by_guest
{
	my ($name, $settings) = @_;

	return as(
		'guest', qq{
		BEGIN; $settings;
		SELECT create_dynamic_table('copy', 'TABLE $name', 'manual');
		SELECT string_agg(t::text, ' ' ORDER BY t::text) FROM $name AS t;
		DROP MATERIALIZED VIEW copy; COMMIT});
}

sub label_of
{
	my ($name) = @_;

	return sql($node, "SELECT label FROM pg_seclabel WHERE objoid = '$name'::regclass");
}

sql(
	$node, q{
	CREATE EXTENSION pg_trgm;
	CREATE ROLE north LOGIN;
	CREATE ROLE guest LOGIN;
	ALTER ROLE north SET app.tenant = 'north';
	ALTER ROLE guest SET site.name = 'of guest';
	ALTER ROLE guest SET pg_trgm.similarity_threshold = 0.99;
	GRANT CREATE ON SCHEMA public TO north, guest;
	CREATE TABLE orders (tenant text);
	INSERT INTO orders VALUES ('north'), ('south');
	CREATE TABLE later AS TABLE orders;
	ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
	CREATE POLICY own ON orders USING (tenant = current_setting('app.tenant', true));
	GRANT SELECT ON orders, later TO north;
	SELECT allow_tracking('later', 'north');
	CREATE FUNCTION setting(name text) RETURNS text STABLE LANGUAGE plpgsql AS $$
		BEGIN RETURN coalesce(current_setting(name, true), 'unset'); END $$;
	CREATE FUNCTION tenants() RETURNS SETOF text STABLE LANGUAGE plpgsql AS $$
		BEGIN RETURN QUERY SELECT tenant FROM orders; END $$;
	CREATE FUNCTION alike(a text, b text) RETURNS boolean STABLE LANGUAGE plpgsql AS $$ BEGIN RETURN a % b; END $$});

# Policies.
as('north', publish('own', 'TABLE orders') . publish('live', 'TABLE orders', '50 ms'));
is(refreshed_by_guest('own', $_), '(north)', "a policy does not see the caller's $_")
  for q{SET app.tenant = 'south'}, q{SET LOCAL app.tenant = 'south'};
sql($node, q{INSERT INTO orders VALUES ('north'), ('south')});
becomes($node, q{SELECT string_agg(tenant, ' ') FROM live}, 'north north', q{a worker has the owner's setting});
is(as('north', q{SET app.tenant = 'south'; SELECT count(*) FROM verify('own'); SHOW app.tenant}),
	"0\nsouth", 'so has verify(), and the session keeps its own');
sql($node, 'DELETE FROM orders; INSERT INTO orders TABLE later');

as('north', q{SET app.tenant = 'south'; SET app.other = 'unneeded';} . publish('inner_read', 'SELECT tenants()'));
is(refreshed_by_guest('inner_read', q{SET app.tenant = 'north'}),
	'(south)', 'a setting that a policy reads under a function is stored');
unlike(label_of('inner_read'), qr/unneeded/, 'and one that nothing reads is not');
is( as( 'north', q{
		SELECT create_dynamic_table('inner_read', 'SELECT tenants()', 'downstream', or_replace => true); TABLE inner_read}),
	'north',
	'replacing the table stores it anew');

# Settings that have no value.
as('north',
		publish('direct', q{SELECT coalesce(current_setting('app.none', true), 'unset')})
	  . publish('computed', q{SELECT setting('app.' || 'none'), setting('site.name') AS site})
	  . publish('strict_read', q{SELECT current_setting('app.tenant')}));
is(refreshed_by_guest('direct', $_), '(unset)', "an unset setting stays so after $_")
  for q{SET app.none = 'x'}, q{SET app.none = 'x'; RESET app.none};
is( refreshed_by_guest('computed', q{SET app.none = 'x'}),
	'(unset,"from the file")',
	q{also under a computed name, and the file's value replaces that of the caller's role});

my $parallel = sql($node, q{SELECT name FROM pg_settings WHERE name IN ('force_parallel_mode', 'debug_parallel_query')});
sql($node, 'ALTER FUNCTION setting PARALLEL SAFE');
is( refreshed_by_guest('computed', "SET app.none = 'x'; SET $parallel = on"),
	'(unset,"from the file")',
	'and with parallel workers');

sql(
	$node, q{
	CREATE TABLE divisor AS SELECT 1 AS n;
	GRANT SELECT ON divisor TO north;
	CREATE FUNCTION meddle() RETURNS text LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM setting('app.none'), set_config('app.none', 'meddled', false), 1 / n FROM divisor;
		RETURN setting('app.none');
	END $$});
as('north', publish('meddling', 'SELECT meddle()'));
my $twice = q{SET app.none = 'mine';} . q{SELECT count(*) FROM refresh('meddling'); SHOW app.none;} x 2;
is(as('north', "$twice TABLE meddling"), "1\nmine\n1\nmine\nmeddled", q{set_config() in a refresh does not outlast it});
sql($node, 'UPDATE divisor SET n = 0');
like(as('north', $twice), qr/\Amine\nmine\n.*division by zero/s, 'nor one that fails');
is( as( 'north', q{
		SET app.none = 'mine';
		DO $$ BEGIN PERFORM refresh('meddling'); EXCEPTION WHEN division_by_zero THEN END $$;
		SHOW app.none}),
	'mine',
	'or one whose error is caught');

# Another extension's settings, with its library loaded or not.
my $similar = q{SELECT 'north' % 'norths' AS direct};
my $indirect = q{SELECT alike('north', 'norths')};
as('north', publish('loose', $similar) . publish('loose_inside', $indirect));
as('north', 'SET pg_trgm.similarity_threshold = 0.9;' . publish('tight', $similar));
as('north', 'SET pg_trgm.similarity_threshold = 0.9;' . publish('tight_inside', $indirect));
for my $load ('', q{DO $$ BEGIN PERFORM show_limit(); END $$;})
{
	is(refreshed_by_guest($_, $load), '(t)', "$_ has the default threshold") for qw(loose loose_inside);
	is(refreshed_by_guest($_, "$load SET pg_trgm.similarity_threshold = 0.1"), '(f)', "$_ has its own")
	  for qw(tight tight_inside);
}
is(as('north', q{SET pg_trgm.similarity_threshold = 0.8; SELECT count(*) FROM verify('loose_inside'); SELECT show_limit()}),
	"0\n0.8", q{a library that a refresh loads gets the caller's value afterwards});

# Built-in settings, and the state of the session.
as('north', q{SET application_name = 'author';} . publish('named', q{SELECT setting('application_name')}));
is(refreshed_by_guest('named', q{SET application_name = 'x'}), '(author)', 'a built-in setting is stored if it is read');
as('north', publish('memory', q{SELECT current_setting('work_mem')}));
is(refreshed_by_guest('memory', q{SET work_mem = '77MB'}), '(4MB)', 'or has its default');
as('north', publish('for_superusers', q{SELECT current_setting('log_statement')}));
is(sql($node, q{SET log_statement = ddl; SELECT count(*) FROM verify('for_superusers')}), 0, 'also one that is for superusers');
sql($node, q{CREATE FUNCTION who() RETURNS text STABLE LANGUAGE plpgsql AS $$ BEGIN RETURN session_user; END $$});
like(as('north', publish('refused', "SELECT $_")), qr/would depend on the session/, "$_ is refused")
  for 'session_user', 'who()', 'inet_client_addr()', q{current_setting('role')};
sql(
	$node, q{
	CREATE TABLE audit (who text);
	GRANT INSERT ON audit TO north;
	CREATE FUNCTION who_dynamically() RETURNS text STABLE LANGUAGE plpgsql AS $$
		DECLARE who text; BEGIN EXECUTE 'SELECT session_user' INTO who; RETURN who; END $$;
	CREATE FUNCTION who_later() RETURNS text STABLE LANGUAGE plpgsql AS $$
		BEGIN RAISE DEBUG 'asked'; RETURN session_user; END $$;
	CREATE FUNCTION audited(n int) RETURNS text LANGUAGE plpgsql AS $$
	BEGIN
		-- Tell session_user off.
		IF n < 0 THEN
			INSERT INTO audit VALUES (session_user);
			RAISE EXCEPTION '% at % gave %', session_user, inet_client_addr(), n;
		END IF;
		RETURN 'not session_user';
	END $$;
	CREATE TABLE wanted AS SELECT 'work_mem' AS name;
	GRANT SELECT ON wanted TO north;
	SELECT allow_tracking('wanted', 'north')});
like(as('north', publish('refused', "SELECT $_")), qr/would depend on the session/, "and so is $_")
  for 'who_dynamically()', 'who_later()';
is(as('north', publish('mentions', 'SELECT audited(1)') . 'TABLE mentions') =~ s/.*\n//sr,
	'not session_user', 'but not a function that only records who called it');

as('north', publish('from_data', 'SELECT current_setting(name) FROM wanted'));
is(refreshed_by_guest('from_data', q{SET work_mem = '77MB'}), '(4MB)', 'a built-in setting whose name is data has its default');
is( sql($node, q{
		DO $$ BEGIN
			PERFORM refresh('from_data');
			ALTER ROLE north SET work_mem = '5MB';
			PERFORM refresh('from_data');
		END $$;
		TABLE from_data}),
	'5MB',
	q{which is the owner's, from the moment that it is given});
sql($node, 'ALTER ROLE north RESET work_mem');

# What is stored, every role can read.
for my $name (qw(tenant_key sort_key keyword max_tokens show_private encrypted))
{
	as('north', "SET app.$name = 'x';" . publish("reads_$name", "SELECT current_setting('app.$name')"));
	is(refreshed_by_guest("reads_$name", "SET app.$name = 'y'"), '(x)', "app.$name is no secret");
}
like(as('north', "SET app.$_ = 'x';" . publish('refused', "SELECT current_setting('app.$_')")), qr/cannot store/, "app.$_ is one")
  for qw(key api_key authToken encryption_key db_password);
like(
	as('north', q{SET app.secret = 'x';} . publish('refused', q{SELECT current_setting('app.secret')})),
	qr/cannot store setting "app.secret"/,
	'a secret is not stored');
like(
	as( 'north', q{
		SECURITY LABEL FOR dynamic_tables ON MATERIALIZED VIEW memory
			IS '{"target_lag": "manual", "setting.session_replication_role": "replica"}';
		SELECT refresh('memory')}),
	qr/permission denied to set parameter/,
	'a forged label sets nothing that its owner could not');
like(
	($node->psql('postgres', q{ALTER MATERIALIZED VIEW memory OWNER TO CURRENT_USER; SELECT refresh('memory')}))[2],
	qr/permission denied to set parameter/,
	'not even when a superuser has taken the table over');
sql($node, 'ALTER MATERIALIZED VIEW memory OWNER TO north');
like(
	as('north', q{SECURITY LABEL FOR dynamic_tables ON MATERIALIZED VIEW memory IS '{"setting.role": "guest"}'}),
	qr/unrecognized dynamic table option/,
	'nor the role');

# A policy that comes after the table, which therefore stores nothing for it.
as('north', publish('follower', 'TABLE later', '50 ms'));
sql(
	$node, q{
	SELECT create_warehouse('southern', settings => '{"app.tenant": "south"}');
	SELECT alter_dynamic_table('follower', warehouse => 'southern');
	CREATE POLICY own ON later USING (tenant = current_setting('app.tenant', true));
	ALTER TABLE later ENABLE ROW LEVEL SECURITY});
becomes($node, 'TABLE follower', 'north', q{a later policy reads the owner's default, and not the warehouse's});
is(refreshed_by_guest('follower', q{SET app.tenant = 'south'}), '(north)', q{nor the caller's});

# A function that is declared immutable is maintained incrementally.
sql(
	$node, q{
	CREATE FUNCTION tag() RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$
		BEGIN RETURN coalesce(current_setting('app.tag', true), 'unset'); END $$;
	CREATE TABLE items (id int);
	CREATE VIEW tagged AS SELECT id, tag() FROM items;
	SELECT create_dynamic_table('by_default', 'TABLE tagged', 'manual'), create_stream('plain_stream', 'tagged');
	SET app.tag = 'author';
	SELECT create_stream('tagged_stream', 'tagged');
	INSERT INTO items VALUES (1)});
is(sql($node, q{SET app.tag = 'reader'; SELECT tag FROM tagged_stream UNION ALL SELECT tag FROM plain_stream}),
	"author\nunset", q{a stream does not see its reader's settings});
is(sql($node, q{SET app.tag = 'reader'; SELECT refresh_action FROM refresh('by_default'); TABLE by_default}),
	"INCREMENTAL\n1|unset", 'nor does an incremental refresh');
sql($node, q{ALTER DATABASE postgres SET app.tag = 'new'; INSERT INTO items VALUES (2); SELECT refresh('by_default')});
is_exact($node, 'by_default', 'a new default applies to all rows');

is( as( $node->safe_psql('postgres', 'SELECT current_user'), q{
		SET client_min_messages = warning;
		SET exit_on_error = on;
		SELECT FROM create_dynamic_table('recomputed', 'SELECT id FROM items GROUP BY CUBE (id, id, id, id, id, id, id, id, id)', 'manual');
		SELECT refresh_mode, refresh_mode_reason FROM tables WHERE name = 'recomputed'}),
	'FULL|the query has more than 256 grouping sets',
	'a query that cannot be maintained incrementally is no error for exit_on_error');

done_testing();
