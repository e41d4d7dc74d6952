/*
 * http.c
 *	  Make an HTTP request that can be cancelled.
 */
#include "postgres.h"

#include <curl/curl.h>
#include <signal.h>

#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/pmsignal.h"
#include "utils/acl.h"

#include "runtime/http.h"

#define INTERRUPT_CHECK_MS 100

typedef struct Transfer
{
	CURLM *multi;
	CURL *easy;
	struct curl_slist *headers;
	HttpResponse response;
} Transfer;

static bool
is_http_url(const char *url)
{
	CURLU *parts;
	bool valid;

	if (pg_strncasecmp(url, "http://", strlen("http://")) != 0 &&
		pg_strncasecmp(url, "https://", strlen("https://")) != 0)
		return false;
	parts = curl_url();
	valid = parts != NULL && curl_url_set(parts, CURLUPART_URL, url, 0) == CURLUE_OK;
	curl_url_cleanup(parts);
	return valid;
}

void
http_vet_url(const char *url)
{
	/* Whoever may run programs on the server can reach any address already. */
	if (!has_privs_of_role(GetUserId(), ROLE_PG_EXECUTE_SERVER_PROGRAM))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied to name a URL that the server will call"),
				 errdetail("Only superusers and roles with the privileges of \"pg_execute_server_program\" may.")));
	if (!is_http_url(url))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("invalid URL"),
				 errhint("Give a whole URL that begins with http:// or https://.")));
}

/* It must raise no error, so it fills only the room that was made beforehand. */
static size_t
receive(char *data, size_t size, size_t count, void *arg)
{
	StringInfo body = arg;
	size_t room = body->maxlen - body->len - 1;

	appendBinaryStringInfo(body, data, (int) Min(size * count, room));
	return size * count;
}

static void
require_memory(const void *allocated)
{
	if (allocated == NULL)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory")));
}

static void
prepare(Transfer *transfer, const HttpRequest *request)
{
	ListCell *cell;

	transfer->multi = curl_multi_init();
	transfer->easy = curl_easy_init();
	require_memory(transfer->multi);
	require_memory(transfer->easy);

	/* The empty header keeps libcurl from waiting for "100 Continue". */
	foreach(cell, lappend(list_copy(request->headers), "Expect:"))
	{
		struct curl_slist *longer = curl_slist_append(transfer->headers, lfirst(cell));

		require_memory(longer);
		transfer->headers = longer;
	}
	curl_easy_setopt(transfer->easy, CURLOPT_URL, request->url);
	curl_easy_setopt(transfer->easy, CURLOPT_HTTPHEADER, transfer->headers);
	curl_easy_setopt(transfer->easy, CURLOPT_POSTFIELDS, request->body);
	curl_easy_setopt(transfer->easy, CURLOPT_TIMEOUT_MS, (long) request->timeout_ms);
	curl_easy_setopt(transfer->easy, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(transfer->easy, CURLOPT_WRITEFUNCTION, receive);
	curl_easy_setopt(transfer->easy, CURLOPT_WRITEDATA, &transfer->response.body);
	curl_multi_add_handle(transfer->multi, transfer->easy);
}

/* libcurl may start a thread to look up a name, which must get no signals. */
static bool
advance(Transfer *transfer)
{
	sigset_t all;
	sigset_t before;
	int running = 0;
	CURLMcode code;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	code = curl_multi_perform(transfer->multi, &running);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return code == CURLM_OK && running > 0;
}

static void
perform(Transfer *transfer)
{
	const CURLMsg *outcome;
	int remaining;

	while (advance(transfer))
	{
		curl_multi_poll(transfer->multi, NULL, 0, INTERRUPT_CHECK_MS, NULL);
		CHECK_FOR_INTERRUPTS();
		if (!PostmasterIsAlive())
			proc_exit(1);
	}
	outcome = curl_multi_info_read(transfer->multi, &remaining);
	if (outcome != NULL && outcome->data.result == CURLE_OK)
		curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &transfer->response.status);
	else
		transfer->response.failure = curl_easy_strerror(outcome != NULL ? outcome->data.result : CURLE_FAILED_INIT);
}

HttpResponse
http_post(const HttpRequest *request)
{
	Transfer *transfer = palloc0(sizeof(Transfer));
	int size = request->response_limit + 1;

	transfer->response.body = (StringInfoData){.data = palloc0(size), .maxlen = size};
	PG_TRY();
	{
		prepare(transfer, request);
		perform(transfer);
	}
	PG_FINALLY();
	{
		curl_multi_remove_handle(transfer->multi, transfer->easy);
		curl_easy_cleanup(transfer->easy);
		curl_multi_cleanup(transfer->multi);
		curl_slist_free_all(transfer->headers);
	}
	PG_END_TRY();
	return transfer->response;
}
