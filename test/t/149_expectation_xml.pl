# An expectation's condition keeps the meaning that it had in the session that
# gave it, also where the table was created under another xmloption.

use strict;
use warnings;

use DynamicTables qw(:all);
use Test::More;

my $node = start_node('expectation_xml', q{search_path = 'public, dynamic_tables'});
plan skip_all => 'the server lacks XML support'
  if sql($node, q{SELECT setting FROM pg_config WHERE name = 'CONFIGURE'}) !~ /with-libxml/;

sql($node, q{CREATE TABLE notes (body text); INSERT INTO notes VALUES ('plain'), ('other')});
sql($node, q{SET xmloption = document; SELECT create_dynamic_table('copied', 'SELECT body FROM notes', 'manual')});
sql($node, q{SELECT add_expectation('copied', 'is_plain', $$body = (xml 'plain')::text$$)});

my $violations = q{SELECT violations FROM expectations WHERE name = 'is_plain'};
is(sql($node, $violations), 1, 'a constant that is not a document is accepted');

sql($node, q{INSERT INTO notes VALUES ('third')});
sql($node, q{SELECT refresh('copied')});
is(sql($node, $violations), 2, 'and a refresh can read it');

done_testing();
