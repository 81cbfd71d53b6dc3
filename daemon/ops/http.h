/* A read-only HTTP server that cannot be made to use much: GET and HEAD only, one request to a connection.
 * When there are too many connections, or too much is waiting to be sent, the oldest is closed; so clients
 * that dawdle never keep a probe out. */
#ifndef MQS_OPS_HTTP_H
#define MQS_OPS_HTTP_H

#include "base/error.h"
#include "base/loop.h"

enum {
    HTTP_MAX_HEADER_BYTES = 16384, /* with the request line; a request has no body */
    HTTP_MAX_CONNECTIONS = 64,
    HTTP_MAX_UNSENT_BYTES = 4 << 20, /* of older replies, when another is made */
    HTTP_TIMEOUT_MS = 10000,         /* for the whole of a connection */
};

struct evbuffer;
struct http;

struct http_reply {
    int status;
    const char *type; /* Content-Type */
};

/* `answer` is given the path, without the query, and fills in the body. */
struct http *http_new(struct loop *loop, const char *address,
                      struct http_reply (*answer)(void *ctx, const char *path, struct evbuffer *body),
                      void *ctx, struct error *err);

/* HOST:PORT as bound, which tells the port that the system chose for port 0. */
const char *http_address(const struct http *http);

/* Accepts NULL. */
void http_free(struct http *http);

#endif
