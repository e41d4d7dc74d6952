/*
 * console.h
 *	  What the parts of the web console share.
 */
#ifndef DT_BIN_DTCTL_CONSOLE_CONSOLE_H
#define DT_BIN_DTCTL_CONSOLE_CONSOLE_H

#define TYPE_TEXT "text/plain; charset=utf-8"

typedef struct Reply
{
	unsigned int status;
	const char *type;
	char *body; /* from malloc() */
} Reply;

/* A file of the page.  The build makes the list, which ends with a NULL name. */
typedef struct Asset
{
	const char *name;
	const char *text;
} Asset;

extern const Asset console_assets[];

/* The answer to a GET.  "id" is that argument of the URL, or NULL. */
extern Reply routes_answer(const char *path, const char *id);

/* Graphviz's "plain" layout of a graph in DOT, or why there is none. */
extern Reply layout_graph(const char *dot);

/* Splits "HOST", "HOST:PORT" or "[HOST]:PORT" in place.  False if it is none of them. */
extern bool hosts_split(char *text, char **host, char **port);

extern void hosts_allow(const char *name);
extern void hosts_allow_any_address(void);
extern bool hosts_accept(const char *header);

#endif
