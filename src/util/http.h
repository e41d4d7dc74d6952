/*
 * http.h
 *	  Make HTTP requests that can be cancelled.
 */
#ifndef DT_UTIL_HTTP_H
#define DT_UTIL_HTTP_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

typedef struct HttpRequest
{
	const char *url;
	List *headers; /* C strings, such as "Content-Type: application/json" */
	const char *body;
	int timeout_ms;
	int response_limit; /* bytes to read at most */
	void *arg;			/* comes back with the response */
} HttpRequest;

typedef struct HttpResponse
{
	long status;		 /* 0 if there was no answer */
	const char *failure; /* then, why; it never quotes the URL */
	StringInfoData body;
	bool too_long;		/* the body is only the start */
	bool is_unmeasured; /* no length was announced, so a dropped connection may pass for its end */
	int64 retry_after;	/* seconds, or 0 */
	void *arg;
} HttpResponse;

/* Requests that are under way together, and share connections. */
typedef struct HttpPool HttpPool;

/* Raises an error unless it is an HTTP URL, and the current user may name one. */
extern void http_vet_url(const char *url);

/* Follows no redirection. */
extern HttpResponse http_post(const HttpRequest *request);

/* A pool must be closed, after an error too. */
extern HttpPool *http_pool_open(void);
extern void http_pool_close(HttpPool *pool);

/* The request's body, and the current memory context, must last until its response. */
extern void http_pool_post(HttpPool *pool, const HttpRequest *request);

/* Wait for any request to end.  Returns false if none has in that time. */
extern bool http_pool_wait(HttpPool *pool, long timeout_ms, HttpResponse *response);

#endif
