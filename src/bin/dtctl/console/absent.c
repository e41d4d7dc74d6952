/*
 * absent.c
 *	  dtctl serve, in a build without libmicrohttpd.
 */
#include "postgres_fe.h"

#include "bin/dtctl/dtctl.h"

void
serve_help(void)
{
	printf("  none, since this dtctl was built without libmicrohttpd\n");
}

int
serve_main(int argc, char **argv)
{
	pg_log_error("this dtctl was built without the console");
	pg_log_error_hint("Install libmicrohttpd with its headers, and Graphviz, and then build it again.");
	return EXIT_FAILURE;
}
