# The library exports only what the server looks up.  The server loads all
# libraries into one namespace, where any other name could meet a namesake.
#
# Needs: nm:binutils

use strict;
use warnings;

use List::Util qw(uniq);
use PostgreSQL::Test::Utils;
use Test::More;

use DynamicTables qw(:all);

my $node = start_node('exports');
my $directory = sql($node, q{SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'});
my ($listing) = run_command([ qw(nm --dynamic --defined-only), "$directory/dynamic_tables.so" ]);
my %exported = map { $_ => 1 } $listing =~ /^\S+ \S (\S+)$/mg;
my @of_sql_functions = map { ($_, "pg_finfo_$_") }
  uniq map { slurp_file($_) =~ /'MODULE_PATHNAME', '(\w+)'/g } glob 'src/{,*/,*/*/}*.sql';

is(join(' ', grep { !delete $exported{$_} } @of_sql_functions), '', 'each SQL function is exported');

# Some linkers mark the ends of sections.
delete @exported{qw(__bss_start _edata _end _fini _init)};
is( join(' ', sort keys %exported),
	'Pg_magic_func _PG_init _PG_output_plugin_init '
	  . 'dt_capture_main dt_launcher_main dt_scheduler_main dt_task_worker_main dt_worker_main',
	'and besides those only the entry points of the library, its plugin and its workers');

$node->stop;
done_testing();
