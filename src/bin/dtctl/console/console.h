/*
 * console.h
 *	  What the parts of the web console share.
 */
#ifndef DT_BIN_DTCTL_CONSOLE_CONSOLE_H
#define DT_BIN_DTCTL_CONSOLE_CONSOLE_H

#define TYPE_TEXT "text/plain; charset=utf-8"

/* An HTTP response. */
typedef struct ConsoleReply
{
	unsigned int status;
	const char *type; /* its Content-Type */
	char *body;		  /* from malloc() */
} ConsoleReply;

/* A file of the web page.  embed.sh makes the list of them, which ends with a NULL name. */
typedef struct ConsoleAsset
{
	const char *name;
	const char *text;
} ConsoleAsset;

extern const ConsoleAsset console_assets[];

/* The answer to a GET.  "id" is that argument of the URL, or NULL. */
extern ConsoleReply routes_answer(const char *path, const char *id);

/* Graphviz's "plain" layout of a graph in DOT, or why there is none. */
extern ConsoleReply layout_graph(const char *dot);

/*
 * Split "HOST", "HOST:PORT" or "[HOST]:PORT" in place.  *port is NULL if there is none.  False for
 * any other text.
 */
extern bool hosts_split(char *text, char **host, char **port);

/* Accept requests for this name, which is not copied. */
extern void hosts_allow(const char *name);

/* Accept requests for any numeric address. */
extern void hosts_allow_any_address(void);

/* May a request with this Host header be answered?  The header may be NULL. */
extern bool hosts_accept(const char *header);

#endif
