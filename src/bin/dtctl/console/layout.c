/*
 * layout.c
 *	  Have Graphviz place the nodes and edges of the lineage graph.
 *
 * Graphviz runs as a separate program, so the build does not need it, and if it crashes or takes
 * too long, only the drawing is lost.  The graph that it is given has IDs, and no names of
 * objects.
 */
#include "postgres_fe.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "lib/stringinfo.h"

#include "bin/dtctl/console/console.h"

#define LAYOUT_SECONDS 20

extern char **environ;

/* The last two layouts.  The graph seldom changes, and the page asks for it in two directions. */
static struct
{
	char *dot;
	char *layout;
} recent[2];
static size_t oldest;

/* Start "dot" on these file descriptors.  Returns an error number, or 0. */
static int
start_dot(int input, int output, pid_t *pid)
{
	static char *const arguments[] = {"dot", "-Tplain", NULL};
	posix_spawn_file_actions_t actions;
	int error;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	error = posix_spawnp(pid, arguments[0], &actions, NULL, arguments, environ);
	posix_spawn_file_actions_destroy(&actions);
	return error;
}

/* Read to the end of the file.  Returns false if that takes more than LAYOUT_SECONDS. */
static bool
read_in_time(int from, StringInfo out)
{
	time_t deadline = time(NULL) + LAYOUT_SECONDS;
	char buffer[8192];

	while (time(NULL) <= deadline)
	{
		ssize_t length;

		if (poll(&(struct pollfd){from, POLLIN}, 1, 1000) <= 0)
			continue;
		length = read(from, buffer, sizeof(buffer));
		if (length <= 0)
			return true;
		appendBinaryStringInfo(out, buffer, (int) length);
	}
	return false;
}

/* Lay out the graph in "input", into "out".  Returns NULL, or a message that says why it failed. */
static char *
run_dot(FILE *input, StringInfo out)
{
	int ends[2];
	pid_t pid = 0;
	int status = 0;
	int error;
	bool in_time;

	if (pipe(ends) != 0)
		return psprintf("could not create a pipe: %m");
	error = start_dot(fileno(input), ends[1], &pid);
	close(ends[1]);
	in_time = error == 0 && read_in_time(ends[0], out);
	close(ends[0]);
	if (error != 0)
		return psprintf("could not run \"dot\": %s. Install Graphviz to see the graph.", strerror(error));

	if (!in_time)
		kill(pid, SIGKILL);
	if (waitpid(pid, &status, 0) == pid && status == 0)
		return NULL;
	return pg_strdup(in_time ? "Graphviz could not lay out the graph." : "The graph is too large for Graphviz to lay out in time.");
}

/* run_dot() on a graph in memory. */
static char *
compute_layout(const char *dot, StringInfo out)
{
	FILE *input = tmpfile();
	char *error;

	if (input == NULL)
		return psprintf("could not create a temporary file: %m");
	if (fputs(dot, input) == EOF || fflush(input) != 0 || lseek(fileno(input), 0, SEEK_SET) != 0)
		error = psprintf("could not write a temporary file: %m");
	else
		error = run_dot(input, out);
	fclose(input);
	return error;
}

ConsoleReply
layout_graph(const char *dot)
{
	StringInfoData layout;
	char *error;

	for (size_t i = 0; i < lengthof(recent); i++)
		if (recent[i].dot != NULL && strcmp(recent[i].dot, dot) == 0)
			return (ConsoleReply){200, TYPE_TEXT, pg_strdup(recent[i].layout)};

	initStringInfo(&layout);
	error = compute_layout(dot, &layout);
	if (error != NULL)
	{
		pfree(layout.data);
		return (ConsoleReply){500, TYPE_TEXT, error};
	}
	pg_free(recent[oldest].dot);
	pg_free(recent[oldest].layout);
	recent[oldest].dot = pg_strdup(dot);
	recent[oldest].layout = pg_strdup(layout.data);
	oldest = (oldest + 1) % lengthof(recent);
	return (ConsoleReply){200, TYPE_TEXT, layout.data};
}
