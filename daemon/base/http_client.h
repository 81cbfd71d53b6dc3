/* HTTP and HTTPS requests on the loop, through libcurl, which is set up when the first one starts.
 *
 * Redirects are not followed. Servers are verified against the system's certificates, or those in
 * $SSL_CERT_FILE. The usual proxy variables apply. No error holds the URL's path, query or password, which
 * may be credentials. */
#ifndef MQS_BASE_HTTP_CLIENT_H
#define MQS_BASE_HTTP_CLIENT_H

#include "base/loop.h"
#include "base/span.h"

struct http_client;
struct http_call;

/* Borrowed until the callback returns. */
struct http_response {
    const char *error;      /* why no whole response came; else NULL, whatever the status */
    int status;             /* 0 with an error */
    struct span body;       /* followed by a NUL */
    int64_t retry_after_ms; /* from the Retry-After header, or 0 */
};

/* Borrowed for the call alone. */
struct http_request {
    const char *url;
    const char *const *headers; /* "Name: value" each, then NULL; may be NULL */
    struct span body;           /* a POST if body.data is set, else a GET */
    int64_t timeout_ms;         /* for the whole exchange; 0 means 10 s */
    size_t max_bytes;           /* a longer response is an error; 0 means 64 KiB */
    void (*on_done)(void *ctx, const struct http_response *response);
    void *ctx;
};

struct http_client *http_client_new(struct loop *loop);

/* Cancels what is pending. Accepts NULL. Not from inside on_done. */
void http_client_free(struct http_client *client);

/* on_done runs once, never before this returns, unless the call is cancelled. The handle dies when on_done
 * starts. on_done may start and cancel other calls. */
struct http_call *http_client_start(struct http_client *client, const struct http_request *request);

/* No callback follows. Accepts NULL. */
void http_client_cancel(struct http_call *call);

/* `text` percent-encoded for a path segment or a query value, for free(). */
char *http_client_escape(const char *text);

#endif
