/*
 * http.h
 *	  Make an HTTP request that can be cancelled.
 */
#ifndef DT_RUNTIME_HTTP_H
#define DT_RUNTIME_HTTP_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

typedef struct HttpRequest
{
	const char *url;
	List *headers; /* C strings, such as "Content-Type: application/json" */
	const char *body;
	int timeout_ms;
	int response_limit; /* bytes to keep; the rest is dropped */
} HttpRequest;

typedef struct HttpResponse
{
	long status;		 /* 0 if there was no answer */
	const char *failure; /* then, why; it never quotes the URL */
	StringInfoData body;
} HttpResponse;

/* Raises an error unless it is an HTTP URL, and the current user may name one. */
extern void http_vet_url(const char *url);

/* Follows no redirection. */
extern HttpResponse http_post(const HttpRequest *request);

#endif
