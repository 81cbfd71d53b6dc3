#include "ops/http.h"

#include "base/log.h"
#include "base/memory.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

enum { SWEEP_MS = 1000 };

/* evhttp neither counts its connections nor says when one ends, so we hold on to each one's stream. */
struct visitor {
    struct bufferevent *stream;
    int64_t came_ms;
};

struct http {
    struct clock *clock;
    struct evhttp *server;
    struct evconnlistener *listener;
    char *address;
    struct timer sweep;
    struct http_reply (*answer)(void *ctx, const char *path, struct evbuffer *body);
    void *ctx;
    struct visitor visitors[HTTP_MAX_CONNECTIONS]; /* oldest first */
    size_t visitor_count;
};

/* Connections -------------------------------------------------------------------------------------------- */

/* Freeing a stream clears its callbacks. */
static bool has_left(const struct visitor *visitor)
{
    bufferevent_event_cb on_event = NULL;
    bufferevent_getcb(visitor->stream, NULL, NULL, &on_event, NULL);
    return !on_event;
}

static void dismiss(struct http *http, size_t index)
{
    struct visitor *visitor = &http->visitors[index];
    if (!has_left(visitor))
        bufferevent_trigger_event(visitor->stream, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
    bufferevent_decref(visitor->stream);
    memmove(visitor, visitor + 1, (--http->visitor_count - index) * sizeof *visitor);
}

static void dismiss_finished(struct http *http)
{
    int64_t now_ms = clock_now_ms(http->clock);
    for (size_t i = http->visitor_count; i--;) {
        if (has_left(&http->visitors[i]) || now_ms - http->visitors[i].came_ms >= HTTP_TIMEOUT_MS)
            dismiss(http, i);
    }
}

static void limit_unsent(struct http *http, const struct bufferevent *asker)
{
    size_t total = 0;
    for (size_t i = http->visitor_count; i--;) {
        size_t unsent = evbuffer_get_length(bufferevent_get_output(http->visitors[i].stream));
        total += unsent;
        if (unsent && total > HTTP_MAX_UNSENT_BYTES && http->visitors[i].stream != asker)
            dismiss(http, i);
    }
}

static struct bufferevent *on_connection(struct event_base *base, void *ctx)
{
    struct http *http = ctx;
    dismiss_finished(http);
    if (http->visitor_count == HTTP_MAX_CONNECTIONS)
        dismiss(http, 0);
    struct bufferevent *stream = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    /* evhttp goes on reading while it replies, and would keep all that came. */
    bufferevent_setwatermark(stream, EV_READ, 0, (size_t)2 * HTTP_MAX_HEADER_BYTES);
    bufferevent_incref(stream);
    http->visitors[http->visitor_count++] = (struct visitor){stream, clock_now_ms(http->clock)};
    return stream;
}

/* Out of descriptors, accept() would fail again at once: rest until the next sweep. */
static void on_accept_error(struct evconnlistener *listener, void *server)
{
    log_error("cannot accept connections", log_str("socket", "http"), log_str("cause", strerror(errno)));
    evconnlistener_disable(listener);
}

static void on_sweep(void *ctx)
{
    struct http *http = ctx;
    dismiss_finished(http);
    evconnlistener_enable(http->listener);
    timer_after(&http->sweep, SWEEP_MS);
}

/* Requests ----------------------------------------------------------------------------------------------- */

static void add_headers(struct evkeyvalq *headers, const char *type, size_t size)
{
    char length[24];
    (void)snprintf(length, sizeof length, "%zu", size);
    evhttp_add_header(headers, "Content-Type", type);
    evhttp_add_header(headers, "Content-Length", length);
    evhttp_add_header(headers, "Allow", "GET, HEAD");
    evhttp_add_header(headers, "Connection", "close");
    evhttp_add_header(headers, "Cache-Control", "no-store");
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Content-Security-Policy",
                      "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
                      "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'");
}

static void on_request(struct evhttp_request *request, void *ctx)
{
    struct http *http = ctx;
    struct evbuffer *body = evhttp_request_get_output_buffer(request);
    enum evhttp_cmd_type method = evhttp_request_get_command(request);
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    struct http_reply reply = {HTTP_BADMETHOD, "text/plain"};
    limit_unsent(http, evhttp_connection_get_bufferevent(evhttp_request_get_connection(request)));
    if (method == EVHTTP_REQ_GET || method == EVHTTP_REQ_HEAD)
        reply = http->answer(http->ctx, path ? path : "", body);
    else
        evbuffer_add_printf(body, "this port is read-only\n");
    add_headers(evhttp_request_get_output_headers(request), reply.type, evbuffer_get_length(body));
    if (method == EVHTTP_REQ_HEAD) /* evhttp would send the body all the same */
        evbuffer_drain(body, evbuffer_get_length(body));
    evhttp_send_reply(request, reply.status, NULL, NULL);
}

/* Listening ---------------------------------------------------------------------------------------------- */

/* Takes HOST:PORT or [IPv6]:PORT. It may block, so it is for start-up only. */
static struct addrinfo *resolve(const char *address, struct error *err)
{
    const char *colon = strrchr(address, ':');
    if (!colon) {
        error_set(err, "write HOST:PORT");
        return NULL;
    }
    struct span host = {address, (size_t)(colon - address)};
    if (host.size >= 2 && address[0] == '[')
        host = (struct span){address + 1, host.size - 2};
    char *name = span_dup(host);
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    int code = getaddrinfo(name, colon + 1, &hints, &found);
    free(name);
    if (code == 0)
        return found;
    error_set(err, "%s", gai_strerror(code));
    return NULL;
}

static struct evconnlistener *listen_on(struct event_base *base, const char *address, struct error *err)
{
    struct addrinfo *found = resolve(address, err);
    if (!found)
        return NULL;
    struct evconnlistener *listener = evconnlistener_new_bind(
        base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
        HTTP_MAX_CONNECTIONS, found->ai_addr, (int)found->ai_addrlen);
    if (!listener)
        error_set(err, "%s", strerror(errno));
    freeaddrinfo(found);
    return listener;
}

static char *bound_address(struct evconnlistener *listener)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[NI_MAXHOST] = "";
    char port[NI_MAXSERV] = "";
    if (getsockname(evconnlistener_get_fd(listener), (struct sockaddr *)&address, &size) == 0)
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
    return xprintf(address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

struct http *http_new(struct loop *loop, const char *address,
                      struct http_reply (*answer)(void *ctx, const char *path, struct evbuffer *body),
                      void *ctx, struct error *err)
{
    struct evconnlistener *listener = listen_on(loop->base, address, err);
    if (!listener)
        return NULL;
    struct http *http = xmalloc(sizeof *http);
    *http = (struct http){.clock = &loop->clock,
                          .server = evhttp_new(loop->base),
                          .listener = listener,
                          .address = bound_address(listener),
                          .answer = answer,
                          .ctx = ctx};
    evhttp_set_max_headers_size(http->server, HTTP_MAX_HEADER_BYTES);
    evhttp_set_max_body_size(http->server, 0);
    evhttp_set_bevcb(http->server, on_connection, http);
    evhttp_set_gencb(http->server, on_request, http);
    evhttp_bind_listener(http->server, listener);
    evconnlistener_set_error_cb(listener, on_accept_error);
    timer_init(&http->sweep, http->clock, on_sweep, http);
    timer_after(&http->sweep, SWEEP_MS);
    return http;
}

const char *http_address(const struct http *http)
{
    return http->address;
}

void http_free(struct http *http)
{
    if (!http)
        return;
    timer_stop(&http->sweep);
    evhttp_free(http->server);
    while (http->visitor_count)
        dismiss(http, 0);
    free(http->address);
    free(http);
}
