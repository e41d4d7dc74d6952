/*
 * main.c
 *	  The command line of dtctl: find the command, and read the options that all commands share.
 *
 * dtctl is a libpq client, and runs nothing but SQL that a user could run.  Its commands are:
 *
 *	  run     run.c sends a Snowflake script, which the server translates.
 *	  ingest  ingest.c cuts its input (input.c) into batches, after preamble.c has read the
 *	          header and guessed the format.  sender.c appends each batch to a pipe.
 *	  status  status.c prints a report, which it reads through observer.c.
 *	  serve   console/serve.c answers HTTP requests with console/routes.c, which also reads
 *	          through observer.c.
 *
 * All of them connect through connection.c.
 */
#include "postgres_fe.h"

#include "common/string.h"

#include "bin/dtctl/connection.h"
#include "bin/dtctl/dtctl.h"

typedef struct DtctlCommand
{
	const char *name;
	const char *arguments; /* as the usage line shows them */
	const char *summary;   /* one line, for the help */
	int (*main)(int argc, char **argv);
	void (*help)(void);
} DtctlCommand;

static const DtctlCommand commands[] = {
	{"run", "FILE", "run a Snowflake script and print its results", run_main, NULL},
	{"ingest", "PIPE [FILE]", "load JSON Lines or CSV from a file or standard input", ingest_main, ingest_help},
	{"status", "", "report lag, state and health", status_main, status_help},
	{"serve", "", "run the web console, with metrics for Prometheus", serve_main, serve_help},
	{NULL},
};

/* Greater than any code that a command gives to a long option of its own. */
#define OPTION_HELP 0x10000

static const char common_letters[] = "d:h:p:U:wWV";
static const struct option common_options[] = {
	{"dbname", required_argument, NULL, 'd'},
	{"host", required_argument, NULL, 'h'},
	{"port", required_argument, NULL, 'p'},
	{"username", required_argument, NULL, 'U'},
	{"no-password", no_argument, NULL, 'w'},
	{"password", no_argument, NULL, 'W'},
	{"version", no_argument, NULL, 'V'},
	{"help", no_argument, NULL, OPTION_HELP},
	{NULL},
};

/* The command that is running, or NULL until it is known. */
static const DtctlCommand *command;

static void
print_help(void)
{
	if (command == NULL)
	{
		printf("dtctl works with the dynamic_tables extension of a PostgreSQL database.\n\n"
			   "Usage:\n  dtctl COMMAND [OPTION]... [ARGUMENT]...\n\nCommands:\n");
		for (const DtctlCommand *each = commands; each->name != NULL; each++)
			printf("  %-8s %s\n", each->name, each->summary);
	}
	else
	{
		printf("dtctl %s: %s.\n\nUsage:\n  dtctl %s [OPTION]... %s\n",
			   command->name, command->summary, command->name, command->arguments);
		if (command->help != NULL)
		{
			printf("\nOptions:\n");
			command->help();
		}
	}
	printf("\nGeneral options:\n"
		   "  -V, --version            output version information, then exit\n"
		   "  -?, --help               show %s, then exit\n"
		   "\nConnection options:\n"
		   "  -d, --dbname=DBNAME      database name, connection string or URI\n"
		   "  -h, --host=HOSTNAME      database server host or socket directory\n"
		   "  -p, --port=PORT          database server port\n"
		   "  -U, --username=USERNAME  database user name\n"
		   "  -w, --no-password        never prompt for a password\n"
		   "  -W, --password           always prompt for a password\n",
		   command ? "this help" : "this help or, after a command, its own");
}

static void __attribute__((noreturn))
suggest_help(void)
{
	pg_log_error_hint("Try \"dtctl %s%s--help\" for more information.",
					  command ? command->name : "", command ? " " : "");
	exit(EXIT_FAILURE);
}

void
usage_error(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	pg_log_generic_v(PG_LOG_ERROR, PG_LOG_PRIMARY, format, arguments);
	va_end(arguments);
	suggest_help();
}

int
integer_option(const char *name, const char *value, int minimum, int maximum)
{
	char *end;
	int result;

	errno = 0;
	result = strtoint(value, &end, 10);
	if (errno != 0 || end == value || *end != '\0' || result < minimum || result > maximum)
		usage_error("%s must be a whole number from %d to %d, not \"%s\"",
					name, minimum, maximum, value);
	return result;
}

/* A new array of a command's long options, which may be NULL, followed by the common ones. */
static struct option *
with_common_options(const struct option *options)
{
	size_t count = 0;
	struct option *all;

	while (options != NULL && options[count].name != NULL)
		count++;
	all = pg_malloc(count * sizeof(struct option) + sizeof(common_options));
	if (count > 0)
		memcpy(all, options, count * sizeof(struct option));
	memcpy(all + count, common_options, sizeof(common_options));
	return all;
}

int
next_option(int argc, char **argv, const char *letters, const struct option *options)
{
	char *all_letters = psprintf("%s%s", letters, common_letters);
	struct option *all_options = with_common_options(options);
	int option;

	do
		option = getopt_long(argc, argv, all_letters, all_options, NULL);
	while (connection_option(option, optarg));
	pg_free(all_letters);
	pg_free(all_options);

	if (option == '?')
		suggest_help();
	if (option == OPTION_HELP)
		print_help();
	else if (option == 'V')
		puts("dtctl (dynamic_tables) " DT_VERSION);
	else
		return option;
	exit(EXIT_SUCCESS);
}

static const DtctlCommand *
find_command(const char *name)
{
	for (const DtctlCommand *each = commands; each->name != NULL; each++)
	{
		if (strcmp(each->name, name) == 0)
			return each;
	}
	usage_error("unknown command \"%s\"", name);
}

/* Replace "-?" by "--help", because getopt returns '?' for a mistake too. */
static void
rewrite_help_option(int argc, char **argv)
{
	for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
	{
		if (strcmp(argv[i], "-?") == 0)
			argv[i] = "--help";
	}
}

int
main(int argc, char **argv)
{
	int first;

	pg_logging_init(argv[0]);
	setlocale(LC_CTYPE, "");
	rewrite_help_option(argc, argv);

	/* Common options may come before the command.  The "+" makes getopt stop at the command. */
	next_option(argc, argv, "+", NULL);
	if (optind >= argc)
		usage_error("no command given");
	first = optind;
	command = find_command(argv[first]);

	/* Have getopt start afresh, and begin its messages with both the program's and the command's name. */
	optind = 0;
	argv[first] = psprintf("dtctl %s", command->name);
	return command->main(argc - first, argv + first);
}
