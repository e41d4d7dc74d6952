/*
 * ingest.c
 *	  dtctl ingest: cut a file or standard input into batches for a pipe.
 *
 * The server parses the rows.  We only find where they end, so that a batch holds whole rows and
 * its offset token names a position to resume from.  A run that finds a token in its channel skips
 * the input up to that position.
 */
#include "postgres_fe.h"

#include <limits.h>
#include <time.h>
#include <unistd.h>

#include "mb/pg_wchar.h"

#include "bin/dtctl/dtctl.h"
#include "bin/dtctl/sender.h"

#define MAX_ERRORS_SHOWN 10
#define MAX_FIELDS_SHOWN 20

enum
{
	OPTION_CHANNEL = 0x100,
	OPTION_RESTART,
	OPTION_SKIP_LINES,
	OPTION_BATCH_ROWS,
	OPTION_BATCH_SIZE,
	OPTION_BATCH_WAIT,
	OPTION_RETRY_FOR,
	FIRST_FORMAT_OPTION
};

static const struct option long_options[] = {
	{"channel", required_argument, NULL, OPTION_CHANNEL},
	{"restart", no_argument, NULL, OPTION_RESTART},
	{"skip-lines", required_argument, NULL, OPTION_SKIP_LINES},
	{"batch-rows", required_argument, NULL, OPTION_BATCH_ROWS},
	{"batch-size", required_argument, NULL, OPTION_BATCH_SIZE},
	{"batch-wait", required_argument, NULL, OPTION_BATCH_WAIT},
	{"retry-for", required_argument, NULL, OPTION_RETRY_FOR},
	{"quiet", no_argument, NULL, 'q'},
	{"format", required_argument, NULL, FIRST_FORMAT_OPTION + OPTION_FORMAT},
	{"delimiter", required_argument, NULL, FIRST_FORMAT_OPTION + OPTION_DELIMITER},
	{"header", required_argument, NULL, FIRST_FORMAT_OPTION + OPTION_HEADER},
	{"null", required_argument, NULL, FIRST_FORMAT_OPTION + OPTION_NULL},
	{"date-order", required_argument, NULL, FIRST_FORMAT_OPTION + OPTION_DATE_ORDER},
	{"decimal", required_argument, NULL, FIRST_FORMAT_OPTION + OPTION_DECIMAL},
	{"encoding", required_argument, NULL, FIRST_FORMAT_OPTION + OPTION_ENCODING},
	{"unknown-fields", required_argument, NULL, FIRST_FORMAT_OPTION + OPTION_UNKNOWN_FIELDS},
	{NULL},
};

/* The whole rows at the start of the input's buffer, which are yet to be sent. */
typedef struct UnsentRows
{
	size_t length; /* in bytes */
	int64 lines;
	int rows;  /* not counting blank lines */
	int64 due; /* when to send them at the latest, in milliseconds of the monotonic clock */
} UnsentRows;

/* The options and the state of the command. */
typedef struct Loader
{
	IngestInput *input;
	InputDialect dialect;
	Sender sender;
	bool restarts; /* --restart */
	bool is_quiet;
	int batch_rows;
	int batch_kilobytes;
	int batch_wait; /* in milliseconds */

	UnsentRows pending;
	StringInfoData batch;	   /* the header and the rows that are being sent */
	bool channel_is_temporary; /* drop the channel at exit */
	bool shows_progress;
	int errors_shown;
	int fields_shown;
	char *ignored_fields[MAX_FIELDS_SHOWN]; /* those that have been warned of */
} Loader;

/* For finish(), which runs however the program ends. */
static Loader *running;

void
ingest_help(void)
{
	printf("      --channel=NAME       resume in this channel (default: the file's full path)\n"
		   "      --restart            forget what the channel has loaded, and start at the top\n"
		   "      --batch-rows=N       rows in a batch at most (default: 20000)\n"
		   "      --batch-size=KB      kilobytes in a batch at most (default: 4096)\n"
		   "      --batch-wait=MS      how long a row waits for others (default: 100)\n"
		   "      --retry-for=SECONDS  how long to try to reconnect (default: 300)\n"
		   "  -q, --quiet              print no progress and no counts\n"
		   "\nHow the input is written:\n"
		   "      --format=FORMAT      jsonl or csv (default: as it looks)\n"
		   "      --encoding=NAME      such as WIN1252 or UTF-16LE (default: UTF8)\n"
		   "      --skip-lines=N       pass over a title of N lines\n"
		   "      --delimiter=CHAR     of CSV; \"tab\" is a tab (default: as in the header)\n"
		   "      --header=NAME,...    names of the fields, for CSV that has no header\n"
		   "      --null=TEXT          what stands for null in CSV, beside an empty field\n"
		   "      --decimal=MARK       point or comma\n"
		   "      --date-order=ORDER   dmy, mdy or ymd\n"
		   "      --unknown-fields=HOW ignore (the default) or reject\n");
}

/* Check the value of an option that goes to the server, and return it as the server takes it. */
static const char *
format_option(FormatOption option, const char *value)
{
	if (option == OPTION_FORMAT && pg_strcasecmp(value, "csv") == 0)
		return "csv";
	if (option == OPTION_FORMAT && pg_strcasecmp(value, "jsonl") != 0)
		usage_error("--format must be jsonl or csv, not \"%s\"", value);
	if (option == OPTION_DELIMITER && (pg_strcasecmp(value, "tab") == 0 || strcmp(value, "\\t") == 0))
		return "\t";
	if (option == OPTION_DELIMITER && strlen(value) != 1)
		usage_error("--delimiter must be one character or \"tab\", not \"%s\"", value);
	return value;
}

static void
read_options(Loader *loader, int argc, char **argv)
{
	int option;

	while ((option = next_option(argc, argv, "q", long_options)) != -1)
	{
		if (option == 'q')
			loader->is_quiet = true;
		else if (option == OPTION_CHANNEL)
			loader->sender.channel = optarg;
		else if (option == OPTION_RESTART)
			loader->restarts = true;
		else if (option == OPTION_SKIP_LINES)
			loader->dialect.skip_lines = integer_option("--skip-lines", optarg, 0, INT_MAX);
		else if (option == OPTION_BATCH_ROWS)
			loader->batch_rows = integer_option("--batch-rows", optarg, 1, MAX_BATCH_RECORDS);
		else if (option == OPTION_BATCH_SIZE)
			loader->batch_kilobytes = integer_option("--batch-size", optarg, 1, 32 * 1024);
		else if (option == OPTION_BATCH_WAIT)
			loader->batch_wait = integer_option("--batch-wait", optarg, 0, 3600 * 1000);
		else if (option == OPTION_RETRY_FOR)
			loader->sender.retry_seconds = integer_option("--retry-for", optarg, 0, INT_MAX);
		else
			loader->dialect.options[option - FIRST_FORMAT_OPTION] = format_option(option - FIRST_FORMAT_OPTION, optarg);
	}
	if (optind >= argc)
		usage_error("no pipe given");
	if (optind + 2 < argc)
		usage_error("too many command-line arguments (first is \"%s\")", argv[optind + 2]);
	loader->sender.pipe = argv[optind];
	loader->input = input_open(argv[optind + 1]);
}

/* The path as a channel's name.  If it is not valid UTF-8, its bytes beyond ASCII are written as \xNN. */
static char *
channel_for_path(const char *path)
{
	int length = (int) strlen(path);
	bool is_text = pg_encoding_verifymbstr(PG_UTF8, path, length) == length;
	StringInfoData name;

	initStringInfo(&name);
	for (int i = 0; i < length; i++)
		appendStringInfo(&name, is_text || !IS_HIGHBIT_SET(path[i]) ? "%c" : "\\x%02x", (unsigned char) path[i]);
	return name.data;
}

static int64
milliseconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (int64) now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/*
 * Choose a channel if the user named none.  A regular file has the channel of its path.  Nothing
 * tells whether any other input is the same as in the last run, so it gets a new channel, which
 * serves only to reconnect.
 */
static void
name_channel(Loader *loader)
{
	char host[64] = "";

	if (loader->sender.channel != NULL)
		return;
	loader->channel_is_temporary = loader->input->path == NULL;
	(void) gethostname(host, sizeof(host) - 1);
	loader->sender.channel = loader->channel_is_temporary
								 ? psprintf("stdin:%s:%d:" INT64_FORMAT, host, (int) getpid(), milliseconds(CLOCK_REALTIME))
								 : channel_for_path(loader->input->path);
}

static void
print_counts(FILE *stream, RowCounts counts)
{
	fprintf(stream, INT64_FORMAT " row%s loaded, " INT64_FORMAT " rejected",
			counts.loaded, counts.loaded == 1 ? "" : "s", counts.rejected);
}

static void
erase_progress(void)
{
	if (running != NULL && running->shows_progress)
		fputs("\r\033[K", stderr);
}

static void
show_progress(const Loader *loader)
{
	const IngestInput *input = loader->input;

	if (!loader->shows_progress)
		return;
	erase_progress();
	print_counts(stderr, loader->sender.counts);
	if (input->size > 0)
		fprintf(stderr, " (%d%%)", (int) Min(100, 100 * input->bytes_read / input->size));
}

static void
warn_of_field(Loader *loader, const char *name)
{
	for (int i = 0; i < loader->fields_shown; i++)
		if (strcmp(loader->ignored_fields[i], name) == 0)
			return;
	if (loader->fields_shown == MAX_FIELDS_SHOWN)
		return;
	loader->ignored_fields[loader->fields_shown++] = pg_strdup(name);
	pg_log_warning("field \"%s\" names no column, and is not loaded", name);
}

static void
show_warnings(Loader *loader, const PGresult *result)
{
	for (int i = 0; i < PQntuples(result); i++)
	{
		if (!PQgetisnull(result, i, RESULT_IGNORED_FIELD))
			warn_of_field(loader, PQgetvalue(result, i, RESULT_IGNORED_FIELD));
		if (!PQgetisnull(result, i, RESULT_ERROR) && loader->errors_shown < MAX_ERRORS_SHOWN)
		{
			loader->errors_shown++;
			pg_log_warning("rejected %s", PQgetvalue(result, i, RESULT_ERROR));
		}
	}
}

/*
 * Send the pending rows as one batch, and consume them.  With nothing pending, this has the server
 * check the header and the options.
 */
static void
send_pending(Loader *loader)
{
	IngestInput *input = loader->input;
	InputPosition end = input_position_after(input, loader->pending.length, loader->pending.lines);
	char *token = loader->pending.length > 0 ? position_to_token(end) : NULL;
	PGresult *result;

	resetStringInfo(&loader->batch);
	appendBinaryStringInfo(&loader->batch, loader->dialect.header.data, loader->dialect.header.len);
	appendBinaryStringInfo(&loader->batch, input->data, (int) loader->pending.length);
	result = sender_append(&loader->sender, &loader->batch, input->position.line, token);
	input_consume(input, end);
	loader->pending = (UnsentRows){0};

	show_warnings(loader, result);
	show_progress(loader);
	PQclear(result);
	pg_free(token);
}

/* Make the whole rows in the buffer pending, and send a batch each time that one is full. */
static void
take_whole_rows(Loader *loader)
{
	const IngestInput *input = loader->input;
	UnsentRows *pending = &loader->pending;
	char delimiter = loader->dialect.delimiter;

	while (pending->length < input->length)
	{
		const char *row = input->data + pending->length;
		size_t mark = byte_order_mark_length(row, input->length - pending->length);
		Boundary boundary;

		if (!find_boundary(row + mark, input->length - pending->length - mark, delimiter, input->at_end, &boundary))
			return;
		if (pending->length > 0 && pending->length + boundary.next > (size_t) loader->batch_kilobytes * 1024)
			send_pending(loader);
		if (!is_blank_record(row + mark, boundary.length, delimiter) && pending->rows++ == 0)
			pending->due = milliseconds(CLOCK_MONOTONIC) + loader->batch_wait;
		pending->length += mark + boundary.next;
		pending->lines += boundary.lines;
		Assert(pending->length <= input->length && pending->rows <= loader->batch_rows);
		if (pending->rows == loader->batch_rows)
			send_pending(loader);
	}
}

/* Read and send until the input ends or a signal comes. */
static void
load(Loader *loader)
{
	IngestInput *input = loader->input;
	const UnsentRows *pending = &loader->pending;

	for (;;)
	{
		bool is_over;
		int64 wait;

		take_whole_rows(loader);
		is_over = input->at_end || stop_signal != 0;

		/* A file never keeps us waiting, and its batches should not depend on the clock. */
		wait = pending->rows > 0 && input->size == 0 ? pending->due - milliseconds(CLOCK_MONOTONIC) : INT_MAX;
		if ((pending->rows > 0 && (is_over || wait <= 0)) ||
			(pending->length > 0 && input_record_is_too_long(input, pending->length)))
			send_pending(loader);
		else if (is_over)
			return;
		else
			input_fill_record(input, pending->length, (int) wait);
	}
}

/* Does the line stop within a JSON object, so that the server must have rejected it? */
static bool
is_unfinished_json(const char *line, size_t length)
{
	size_t start = byte_order_mark_length(line, length);
	int deepest = 0;

	while (start < length && (line[start] == ' ' || line[start] == '\t'))
		start++;
	if (start == length || line[start] != '{')
		return false;
	do
		start = find_json_value_end(line, start + 1, length, &deepest);
	while (start < length && line[start] == ',');
	return start == length;
}

/*
 * Deal with a line whose first "length" bytes were loaded as the last row, when it had no line
 * end.  It may have been half written then.  Skip those bytes unless the line has grown since.  If
 * it has, read it again if the server must have rejected it, and exit if it is CSV.
 */
static void
pass_unended_line(const Loader *loader, size_t length)
{
	IngestInput *input = loader->input;
	bool has_grown = input->length > length && input->data[length] != '\n' && input->data[length] != '\r';

	Assert(length > 0 && length <= input->length);
	if (is_blank_record(input->data, length, loader->dialect.delimiter))
		return;
	if (has_grown && loader->dialect.delimiter != '\0')
	{
		pg_log_error("line " INT64_FORMAT " of %s has grown since it was loaded", input->position.line, input->name);
		pg_log_error_detail("Only its first %zu bytes were there, and they were taken for a whole row.", length);
		pg_log_error_hint("Correct that row or its dead letter, end the line after those bytes, and run the command again.");
		exit(EXIT_BAD_INPUT);
	}
	if (has_grown && is_unfinished_json(input->data, length))
		pg_log_warning("line " INT64_FORMAT " of %s was half written and is now read whole; discard its dead letter",
					   input->position.line, input->name);
	else
		input_consume(input, input_position_after(input, length, 0));
}

/* Skip the part of the input that the channel's token says is loaded.  Exits if that part has changed. */
static void
resume(const Loader *loader)
{
	const Sender *sender = &loader->sender;
	InputPosition position;
	size_t unended;

	if (!position_from_token(sender->token, &position) || !input_skip_to(loader->input, position, &unended))
	{
		if (stop_signal != 0)
			return;
		pg_log_error("%s is not the file that channel \"%s\" was loading", loader->input->name, sender->channel);
		pg_log_error_detail("It differs in the part that was loaded, which ends at: %s.", sender->token);
		pg_log_error_hint("To load this different file from its start, give --restart, or another name with --channel.");
		exit(EXIT_BAD_INPUT);
	}
	if (unended > 0)
		pass_unended_line(loader, unended);
	if (!loader->is_quiet)
		pg_log_info("resuming at line " INT64_FORMAT ", as all before it is loaded", loader->input->position.line);
}

/* Clean up and print the counts at exit.  After a signal, end the program by that signal. */
static void
finish(void)
{
	Loader *loader = running;

	erase_progress();
	if (loader->channel_is_temporary)
		sender_drop_channel(&loader->sender);
	PQfinish(loader->sender.connection);
	if (loader->sender.counts.rejected > 0)
		pg_log_info("rejected rows are kept in dynamic_tables.dead_letters");
	if (!loader->is_quiet)
	{
		print_counts(stdout, loader->sender.counts);
		putchar('\n');
		fflush(stdout);
	}
	if (stop_signal != 0)
		raise(stop_signal);
}

static void
on_signal(int number)
{
	stop_signal = number;
}

/*
 * The first signal lets the pending rows be sent.  A second signal of that kind ends the program
 * at once.
 */
static void
catch_signals(void)
{
	struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND};

	sigemptyset(&action.sa_mask);
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

int
ingest_main(int argc, char **argv)
{
	static Loader loader = {.batch_rows = 20000, .batch_kilobytes = 4096, .batch_wait = 100, .sender = {.retry_seconds = 300, .dialect = &loader.dialect}};

	read_options(&loader, argc, argv);
	name_channel(&loader);
	sender_open(&loader.sender, loader.restarts);

	running = &loader;
	loader.shows_progress = !loader.is_quiet && isatty(STDERR_FILENO);
	pg_logging_set_pre_callback(erase_progress);
	initStringInfo(&loader.batch);
	atexit(finish);
	catch_signals();

	preamble_read(loader.input, &loader.dialect);
	if (loader.sender.token != NULL)
		resume(&loader);
	else
		send_pending(&loader);
	if (stop_signal == 0)
		load(&loader);
	return EXIT_SUCCESS;
}
