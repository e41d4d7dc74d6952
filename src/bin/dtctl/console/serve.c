/*
 * serve.c
 *	  dtctl serve: listen for HTTP requests, and refuse those that write or name an unknown host.
 *
 * One thread answers the requests in turn, over one connection to the database.  So however many
 * visitors there are, the database runs one query at a time for them.
 */
#include "postgres_fe.h"

#include <microhttpd.h>
#include <netdb.h>
#include <signal.h>

#include "bin/dtctl/console/console.h"
#include "bin/dtctl/dtctl.h"
#include "bin/dtctl/observer.h"

/* For enum MHD_Result. */
#if MHD_VERSION < 0x00097100
#error "the console needs libmicrohttpd 0.9.71 or later; to build without it, run make CONSOLE=no"
#endif

#define DEFAULT_HOST "127.0.0.1"
#define DEFAULT_PORT "8432"

#define OPTION_LISTEN 1
#define OPTION_ALLOW_HOST 2

#define MAX_CONNECTIONS 128U

/*
 * Each connection serves one request, so a silent connection only counts against MAX_CONNECTIONS,
 * and is closed soon.
 */
#define IDLE_SECONDS 5U

static const char *const fixed_headers[][2] = {
	{"Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
	{"X-Content-Type-Options", "nosniff"},
	{"Cross-Origin-Resource-Policy", "same-origin"},
	{"Referrer-Policy", "no-referrer"},
	{"Cache-Control", "no-store"},
	{"Allow", "GET, HEAD"},
};

void
serve_help(void)
{
	printf("      --listen=[HOST:]PORT  where to listen (default: " DEFAULT_HOST ":" DEFAULT_PORT "); port 0 takes a free one\n"
		   "      --allow-host=NAME     also answer requests for this name; may be repeated\n");
}

static ConsoleReply
reply_to(struct MHD_Connection *connection, const char *method, const char *path)
{
	if (!hosts_accept(MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_HOST)))
		return (ConsoleReply){MHD_HTTP_FORBIDDEN, TYPE_TEXT, pg_strdup("The console does not go by that name. See its option --allow-host.\n")};
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		return (ConsoleReply){MHD_HTTP_METHOD_NOT_ALLOWED, TYPE_TEXT, pg_strdup("The console is read-only.\n")};
	return routes_answer(path, MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "id"));
}

static enum MHD_Result
handle_request(void *arg, struct MHD_Connection *connection, const char *path, const char *method,
			   const char *version, const char *upload, size_t *upload_size, void **request)
{
	ConsoleReply reply = reply_to(connection, method, path);
	struct MHD_Response *response = MHD_create_response_from_buffer(strlen(reply.body), reply.body, MHD_RESPMEM_MUST_COPY);
	enum MHD_Result result;

	pg_free(reply.body);
	if (response == NULL)
		return MHD_NO;
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, reply.type);
	for (size_t i = 0; i < lengthof(fixed_headers); i++)
		MHD_add_response_header(response, fixed_headers[i][0], fixed_headers[i][1]);
	result = MHD_queue_response(connection, reply.status, response);
	MHD_destroy_response(response);
	return result;
}

/* Take the host and the port from --listen. *host stays as it is if only a port is given. */
static void
parse_listen(const char *text, char **host, char **port)
{
	char *copy = pg_strdup(text);

	if (text[0] != '\0' && text[strspn(text, "0123456789")] == '\0')
		*port = copy;
	else if (!hosts_split(copy, host, port) || **host == '\0')
		usage_error("--listen takes PORT, HOST, HOST:PORT or [HOST]:PORT, not \"%s\"", text);
	if (*port == NULL)
		*port = DEFAULT_PORT;
	(void) integer_option("the port of --listen", *port, 0, PG_UINT16_MAX);
}

static bool
is_loopback(const struct sockaddr *address)
{
	if (address->sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *) address)->sin6_addr);
	return ntohl(((const struct sockaddr_in *) address)->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

static struct MHD_Daemon *
start_listening(const char *host, const char *port)
{
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
	struct addrinfo *address;
	struct MHD_Daemon *daemon;
	int error = getaddrinfo(host, port, &hints, &address);

	if (error != 0)
		pg_fatal("could not find host \"%s\": %s", host, gai_strerror(error));
	hosts_allow(host);
	if (!is_loopback(address->ai_addr))
	{
		hosts_allow_any_address();
		pg_log_warning("the console asks for no password: whoever can reach %s sees what its database role may", host);
	}
	daemon = MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD | (address->ai_family == AF_INET6 ? MHD_USE_IPv6 : 0),
							  (uint16_t) atoi(port), NULL, NULL, handle_request, NULL,
							  MHD_OPTION_SOCK_ADDR, address->ai_addr,
							  MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
							  MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
	if (daemon == NULL)
		pg_fatal("could not listen on port %s of %s: %m", port, host);
	freeaddrinfo(address);
	return daemon;
}

/*
 * Warn if the database cannot be read.  This first connection is also the one that may ask for a
 * password.
 */
static void
try_database(void)
{
	Observation first = observe("SELECT FROM dynamic_tables.warehouses", NULL);

	if (first.result == NULL)
		pg_log_warning("%s", first.error);
	observation_free(&first);
}

int
serve_main(int argc, char **argv)
{
	static const struct option options[] = {
		{"listen", required_argument, NULL, OPTION_LISTEN},
		{"allow-host", required_argument, NULL, OPTION_ALLOW_HOST},
		{NULL},
	};
	char *host = DEFAULT_HOST;
	char *port = DEFAULT_PORT;
	struct MHD_Daemon *daemon;
	sigset_t endings;
	int option;

	while ((option = next_option(argc, argv, "", options)) != -1)
	{
		if (option == OPTION_LISTEN)
			parse_listen(optarg, &host, &port);
		else
			hosts_allow(optarg);
	}
	if (optind < argc)
		usage_error("too many command-line arguments (first is \"%s\")", argv[optind]);
	try_database();

	/* Block the signals before the thread starts, so that it inherits the mask and sigwait() gets them. */
	sigemptyset(&endings);
	sigaddset(&endings, SIGINT);
	sigaddset(&endings, SIGTERM);
	sigprocmask(SIG_BLOCK, &endings, NULL);

	daemon = start_listening(host, port);
	printf(strchr(host, ':') != NULL ? "The console is at http://[%s]:%u/\n" : "The console is at http://%s:%u/\n", host,
		   MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_BIND_PORT)->port);
	fflush(stdout);
	sigwait(&endings, &option);
	MHD_stop_daemon(daemon);
	return EXIT_SUCCESS;
}
