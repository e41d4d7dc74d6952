/*
 * dtctl.h
 *	  What the commands of dtctl share.
 */
#ifndef DT_BIN_DTCTL_DTCTL_H
#define DT_BIN_DTCTL_DTCTL_H

#include "common/logging.h"
#include "getopt_long.h"

/* Exit statuses beside EXIT_SUCCESS and EXIT_FAILURE, with the meanings that psql gives them. */
#define EXIT_BAD_CONNECTION 2
#define EXIT_BAD_INPUT 3

/*
 * getopt_long() for a command, which lists only its own options.  Takes care
 * of the connection options, --help and mistakes.  Returns -1 at the end,
 * with optind at the first argument that is no option.
 */
extern int next_option(int argc, char **argv, const char *letters, const struct option *options);

/* Print the error and a hint to try --help, and exit. */
extern void usage_error(const char *format, ...) pg_attribute_printf(1, 2) __attribute__((noreturn));

/* The value of the option "name" as a number.  Exits unless it is within the bounds. */
extern int integer_option(const char *name, const char *value, int minimum, int maximum);

/*
 * The commands.  A main function gets the arguments after its name, and
 * returns the exit status.  A help function prints the command's own options.
 */
extern int run_main(int argc, char **argv);
extern int ingest_main(int argc, char **argv);
extern void ingest_help(void);
extern int status_main(int argc, char **argv);
extern void status_help(void);
extern int serve_main(int argc, char **argv);
extern void serve_help(void);

#endif
