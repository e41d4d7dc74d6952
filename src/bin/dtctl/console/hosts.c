/*
 * hosts.c
 *	  The host names under which the console answers.
 *
 * Any web page can have its own name resolve to this machine (DNS rebinding), and so read the
 * console through its visitor's browser.  Such a request has the page's name in its Host header,
 * so we refuse names that we do not know.
 */
#include "postgres_fe.h"

#include <arpa/inet.h>

#include "bin/dtctl/console/console.h"

static const char *const loopback_names[] = {"localhost", "127.0.0.1", "::1"};

static const char **allowed;
static int allowed_count;
static bool any_address;

bool
hosts_split(char *text, char **host, char **port)
{
	char *end = text[0] == '[' ? strchr(text, ']') : text + strcspn(text, ":");

	if (end == NULL)
		return false;
	*host = text + (text[0] == '[');
	if (text[0] == '[')
		*end++ = '\0';
	*port = *end == ':' ? end + 1 : NULL;
	if (*port == NULL)
		return *end == '\0';
	*end = '\0';
	return **port != '\0' && (*port)[strspn(*port, "0123456789")] == '\0';
}

void
hosts_allow(const char *name)
{
	allowed = pg_realloc(allowed, (allowed_count + 1) * sizeof(char *));
	allowed[allowed_count++] = name;
}

void
hosts_allow_any_address(void)
{
	any_address = true;
}

static bool
is_listed(const char *host, const char *const *names, int count)
{
	for (int i = 0; i < count; i++)
		if (pg_strcasecmp(host, names[i]) == 0)
			return true;
	return false;
}

static bool
is_address(const char *host)
{
	struct in6_addr address;

	return inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1;
}

/* Any port is accepted, since a tunnel may have changed it. */
bool
hosts_accept(const char *header)
{
	char *copy = pg_strdup(header != NULL ? header : "");
	char *host;
	char *port;
	bool accepted = hosts_split(copy, &host, &port) &&
					(is_listed(host, loopback_names, lengthof(loopback_names)) ||
					 is_listed(host, allowed, allowed_count) || (any_address && is_address(host)));

	pg_free(copy);
	return accepted;
}
