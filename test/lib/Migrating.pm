# Migrating.pm
#	What the tests of streams under DDL share.  The oracle is a copy that each
#	stream maintains: the copy and the pending changes must add up to the source.

package Migrating;

use strict;
use warnings;

use Exporter 'import';
use Test::More;

use DynamicTables qw(sql);
use Faults qw(error_of);
use Refreshes qw(start_capture);

our @EXPORT_OK = qw(prepare_copies shown keeps refuses);
our %EXPORT_TAGS = (all => \@EXPORT_OK);

# follow(stream, source) makes a stream and the table <stream>_copy, whose rows
# have weights.  catch_up(stream) consumes into that.  wrong(stream) counts the
# rows in which the copy and the pending changes miss the source.
sub prepare_copies
{
	my ($node) = @_;

	start_capture($node);
	sql(
		$node, <<'END');
CREATE FUNCTION columns_of(stream text) RETURNS text LANGUAGE sql AS $$
	SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
	WHERE attrelid = stream::regclass AND attname NOT LIKE 'metadata$%' $$;
CREATE FUNCTION weighted(stream text) RETURNS text LANGUAGE sql AS $$
	SELECT format($q$SELECT %s, CASE metadata$action WHEN 'DELETE' THEN -1 ELSE 1 END FROM %s$q$, columns_of(stream), stream) $$;
CREATE FUNCTION follow(stream text, source text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM dynamic_tables.create_stream(stream, source);
	EXECUTE format('CREATE TABLE %s_copy AS SELECT *, 1 AS weight FROM %s', stream, source);
END $$;
CREATE FUNCTION catch_up(stream text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('INSERT INTO %s_copy %s', stream, weighted(stream));
END $$;
CREATE FUNCTION wrong(stream text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
	found bigint;
BEGIN
	EXECUTE format('SELECT count(*) FROM (SELECT FROM (TABLE %1$s_copy UNION ALL %2$s UNION ALL SELECT %3$s, -1 FROM %4$s) AS u
			GROUP BY ROW(%3$s)::text HAVING sum(weight) <> 0) AS differing',
		stream, weighted(stream), columns_of(stream), (SELECT source FROM dynamic_tables.streams WHERE name = stream)) INTO found;
	RETURN found;
END $$;
CREATE FUNCTION shown(stream text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	line text;
BEGIN
	EXECUTE format($q$SELECT string_agg(concat(left(metadata$action, 1), CASE WHEN metadata$isupdate THEN '*' END, ROW(%1$s)), ' '
		ORDER BY ROW(%1$s)::text COLLATE "C", metadata$action) FROM %2$s$q$, columns_of(stream), stream) INTO line;
	RETURN coalesce(line, 'empty');
END $$;
END
	return;
}

# A stream's rows as one line: each action's initial, "*" for an update, and the values.
sub shown
{
	my ($node, $stream) = @_;

	return sql($node, "SELECT shown('$stream')");
}

# Run statements, and assert that each of these streams then leads from its copy to its source.
sub keeps
{
	my ($node, $statements, $streams, $name) = @_;
	my @streams = split ' ', $streams;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $errors = error_of($node, "SET client_min_messages = warning; $statements");
	my (undef, $output, $read_errors) = $node->psql('postgres', 'SELECT ' . join(' + ', map { "wrong('$_')" } @streams));

	return is("$errors$read_errors$output", '0', $name);
}

# Assert that statements fail with this error, and that the stream shows the rows that it had.
sub refuses
{
	my ($node, $statements, $stream, $error, $name) = @_;
	my $before = shown($node, $stream);
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return like(error_of($node, $statements) . "\n" . shown($node, $stream), qr/ERROR:.*$error.*\n\Q$before\E\z/s, $name);
}

1;
