#include "apps/server.h"

#include "apps/cores.h"
#include "apps/outlet.h"
#include "apps/polling.h"
#include "apps/session.h"
#include "apps/wire.h"
#include "base/memory.h"
#include "base/unix_socket.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    READ_BYTES = 64 * 1024,
    PATIENCE_MS = 10000, /* for Subscribe, and for the rest of a frame */
};

struct connection {
    struct app_server *server;
    LIST_ENTRY(connection) link;
    struct event *readable, *writable;
    struct timer patience;
    struct task flush;
    struct session session;
    struct outlet outlet;
    char *partial; /* the start of a frame */
    size_t partial_size;
    bool congested;
    bool reset;     /* the app closed with bytes unread */
    bool closing;   /* ends at its next flush */
    bool delivered; /* since the last flush */
    uint64_t answered_turn;
};

struct app_server {
    struct loop *loop;
    struct engine *engine;
    struct unix_listener *listener;
    LIST_HEAD(, connection) connections;
    size_t count;
    struct polling polling;
    struct stage stage;
    char input[WIRE_LENGTH_BYTES + WIRE_MAX_APP_FRAME + READ_BYTES];
};

static void connection_free(struct connection *connection)
{
    struct app_server *server = connection->server;
    /* Closing with bytes unread would reset the connection, and the app might not get to read its Error. */
    shutdown(connection->outlet.fd, SHUT_RD);
    while (read(connection->outlet.fd, server->input, sizeof server->input) > 0)
        continue;
    event_free(connection->readable);
    event_free(connection->writable);
    timer_stop(&connection->patience);
    task_stop(&connection->flush);
    outlet_clear(&connection->outlet);
    close(connection->outlet.fd);
    LIST_REMOVE(connection, link);
    server->count--;
    free(connection->partial);
    free(connection);
}

static void check_congestion(struct connection *connection)
{
    bool blocked = connection->outlet.blocked;
    if (blocked && !connection->outlet.broken)
        event_add(connection->writable, NULL);
    if (blocked != connection->congested && connection->session.app)
        app_set_congested(connection->session.app, blocked);
    connection->congested = blocked;
}

static void on_flush(void *ctx)
{
    struct connection *connection = ctx;
    struct app_server *server = connection->server;
    outlet_flush(&connection->outlet);
    if (connection->closing) {
        connection_free(connection);
        return;
    }
    if (connection->outlet.blocked || connection->congested)
        check_congestion(connection);
    struct clock *clock = &server->loop->clock;
    if (connection->delivered && connection->answered_turn == server->loop->turn) {
        clock->stale = true;
        server->loop->poll_until_us = polling_start(&server->polling, clock_now_us(clock));
    }
    connection->delivered = false;
}

static void on_writable(evutil_socket_t fd, short what, void *ctx)
{
    task_soon(&((struct connection *)ctx)->flush);
}

static uint64_t send_frame(struct connection *connection, Mqsidecar__V1__SidecarFrame *frame)
{
    size_t size = 0;
    char *bytes = wire_pack(frame, &size);
    uint64_t mark = outlet_add(&connection->outlet, (struct span){bytes, size});
    free(bytes);
    task_soon(&connection->flush);
    return mark;
}

static uint64_t send_delivery(void *ctx, const struct handover *handover)
{
    struct connection *connection = ctx;
    uint64_t mark = outlet_add_delivery(&connection->outlet, handover);
    if (connection->outlet.blocked)
        check_congestion(connection);
    connection->delivered = true;
    task_soon(&connection->flush);
    return mark;
}

static uint64_t send_cancel(void *ctx, uint64_t token, const char *reason)
{
    Mqsidecar__V1__Cancel cancel = MQSIDECAR__V1__CANCEL__INIT;
    Mqsidecar__V1__SidecarFrame frame = MQSIDECAR__V1__SIDECAR_FRAME__INIT;
    cancel.token = token;
    cancel.reason = (char *)reason;
    frame.kind_case = MQSIDECAR__V1__SIDECAR_FRAME__KIND_CANCEL;
    frame.cancel = &cancel;
    return send_frame(ctx, &frame);
}

static void send_drained(void *ctx)
{
    Mqsidecar__V1__Drained drained = MQSIDECAR__V1__DRAINED__INIT;
    Mqsidecar__V1__SidecarFrame frame = MQSIDECAR__V1__SIDECAR_FRAME__INIT;
    frame.kind_case = MQSIDECAR__V1__SIDECAR_FRAME__KIND_DRAINED;
    frame.drained = &drained;
    send_frame(ctx, &frame);
}

static void send_subscribed(void *ctx, const struct app_terms *terms)
{
    Mqsidecar__V1__Subscribed subscribed = MQSIDECAR__V1__SUBSCRIBED__INIT;
    Mqsidecar__V1__SidecarFrame frame = MQSIDECAR__V1__SIDECAR_FRAME__INIT;
    subscribed.ack_deadline_ms = terms->ack_deadline_ms;
    subscribed.max_extension_ms = terms->max_extension_ms;
    subscribed.max_frame_bytes = WIRE_MAX_SIDECAR_FRAME;
    subscribed.revision = WIRE_REVISION;
    frame.kind_case = MQSIDECAR__V1__SIDECAR_FRAME__KIND_SUBSCRIBED;
    frame.subscribed = &subscribed;
    send_frame(ctx, &frame);
}

static void send_error_and_close(void *ctx, const char *message, bool retryable)
{
    struct connection *connection = ctx;
    Mqsidecar__V1__Error error = MQSIDECAR__V1__ERROR__INIT;
    Mqsidecar__V1__SidecarFrame frame = MQSIDECAR__V1__SIDECAR_FRAME__INIT;
    error.message = (char *)message;
    error.retryable = retryable;
    frame.kind_case = MQSIDECAR__V1__SIDECAR_FRAME__KIND_ERROR;
    frame.error = &error;
    send_frame(connection, &frame);
    connection->session.app = NULL;
    connection->closing = true;
    event_del(connection->readable);
}

static uint64_t read_mark(void *ctx)
{
    struct connection *connection = ctx;
    return outlet_read_mark(&connection->outlet, connection->reset);
}

static void refuse(struct connection *connection, const char *why, bool retryable)
{
    if (connection->closing)
        return;
    if (!retryable || !connection->session.app)
        log_warning("connection refused", log_int("pid", connection->session.pid), log_str("cause", why));
    if (connection->session.app)
        app_gone(connection->session.app, why);
    send_error_and_close(connection, why, retryable);
}

static void on_patience_end(void *ctx)
{
    struct connection *connection = ctx;
    refuse(connection,
           connection->partial_size ? "the rest of a frame did not come within 10s"
                                    : "no Subscribe came within 10s",
           true);
}

static void keep_partial(struct connection *connection, struct span rest, bool is_new_frame)
{
    if (connection->partial || rest.size) {
        free(connection->partial);
        connection->partial = rest.size ? span_dup(rest) : NULL;
        connection->partial_size = rest.size;
    }
    if (rest.size && is_new_frame)
        timer_after(&connection->patience, PATIENCE_MS);
    else if (!rest.size && connection->session.app)
        timer_stop(&connection->patience);
}

static void on_readable(evutil_socket_t fd, short what, void *ctx)
{
    struct connection *connection = ctx;
    struct app_server *server = connection->server;
    char *room = server->input;
    span_put(&room, (struct span){connection->partial, connection->partial_size});
    ssize_t size = recv(fd, room, READ_BYTES, 0);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (size <= 0) {
        connection->reset = size < 0;
        if (connection->session.app)
            app_gone(connection->session.app, connection->partial_size ? "it closed in the middle of a frame"
                                                                       : "it closed its connection");
        connection_free(connection);
        return;
    }
    polling_stop(&server->polling, clock_now_us(&server->loop->clock));
    server->loop->poll_until_us = 0;
    connection->answered_turn = server->loop->turn;
    struct error err;
    struct span input = {server->input, connection->partial_size + (size_t)size};
    if (session_feed(&connection->session, &input, &err))
        keep_partial(connection, input, input.data != server->input || !connection->partial_size);
    else
        refuse(connection, err.text, connection->session.retryable);
}

static void on_accept(void *ctx, int fd)
{
    static const struct app_link link = {send_delivery, send_cancel, send_drained, send_error_and_close,
                                         read_mark};
    struct app_server *server = ctx;
    struct clock *clock = &server->loop->clock;
    struct connection *connection = xcalloc(1, sizeof *connection);
    struct ucred peer = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    connection->server = server;
    connection->session = (struct session){server->engine, &link, send_subscribed, connection, peer.pid};
    connection->readable = event_new(server->loop->base, fd, EV_READ | EV_PERSIST, on_readable, connection);
    connection->writable = event_new(server->loop->base, fd, EV_WRITE, on_writable, connection);
    outlet_init(&connection->outlet, fd, &server->stage);
    task_init(&connection->flush, clock, on_flush, connection);
    timer_init(&connection->patience, clock, on_patience_end, connection);
    timer_after(&connection->patience, PATIENCE_MS);
    event_add(connection->readable, NULL);
    LIST_INSERT_HEAD(&server->connections, connection, link);
    if (++server->count > APP_SERVER_MAX_CONNECTIONS)
        refuse(connection, "too many connections: the limit is 1024", true);
}

struct app_server *app_server_new(struct loop *loop, struct engine *engine,
                                  const struct sidecar_config *config, struct error *err)
{
    struct app_server *server = xcalloc(1, sizeof *server);
    struct unix_listener_setup setup = {config->socket, (unsigned)config->socket_mode, config->socket_group,
                                        on_accept, server};
    server->loop = loop;
    server->engine = engine;
    server->polling.allowed = cores_has_two();
    server->listener = unix_listen(loop, &setup, err);
    if (server->listener)
        return server;
    free(server);
    return NULL;
}

void app_server_free(struct app_server *server)
{
    if (!server)
        return;
    unix_listener_free(server->listener);
    for (struct connection *connection; (connection = LIST_FIRST(&server->connections));) {
        refuse(connection, "the sidecar is shutting down", true);
        outlet_flush(&connection->outlet);
        connection_free(connection);
    }
    free(server);
}
