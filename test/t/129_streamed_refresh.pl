# A slot that streams large transactions before they commit is not harmed by one
# that begins with a refresh.  A server with assertions checks the most.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Refreshes qw(start_capture create_statement refresh);

my $node = start_node('streamed_refresh');

start_capture($node);
sql($node, 'CREATE TABLE items (id int PRIMARY KEY); CREATE TABLE marks (id int); CREATE PUBLICATION marks FOR TABLE marks;'
	  . create_statement('copied', 'TABLE items', 'incremental') . 'INSERT INTO items SELECT generate_series(1, 10000)');
refresh($node, 'copied');
sql($node, q{SELECT pg_create_logical_replication_slot('other', 'pgoutput'); INSERT INTO items SELECT generate_series(10001, 11500)});
sql($node, q{BEGIN; SELECT dynamic_tables.refresh('copied'); INSERT INTO marks VALUES (1); COMMIT});

my $messages = sql(
	$node, q{
	SET logical_decoding_work_mem = '64kB';
	SELECT string_agg(chr(get_byte(data, 0)), '')
	FROM pg_logical_slot_get_binary_changes('other', NULL, NULL, 'proto_version', '2', 'publication_names', 'marks', 'streaming', 'on')});
like($messages, qr/S[^E]*I[^S]*Ec/, q{the application's row is streamed, and its transaction commits});
unlike($messages, qr/O/, 'with no origin');

$node->stop;
done_testing();
