#include "broker/rocketmq/connection.h"

#include "broker/rocketmq/socket.h"

#include <openssl/ssl.h>
#include <stdlib.h>

enum {
    PULL_BUFFER_BYTES = 320 << 10, /* holds a full reply of small messages */
    OTHER_BUFFER_BYTES = 16 << 10,
    KEPT_OUTPUT_BYTES = 64 << 10,
    MAX_OUTPUT_BYTES = 64 << 20,
    /* Large frames of several brokers take turns, so that memory does not grow with their number. One whose
     * broker has stalled holds up the others only briefly. */
    LARGE_FRAMES_BYTES = 5 << 20,
    LARGE_FRAME_WAIT_MS = 500,
};

struct rmq_network {
    struct loop *loop;
    const struct broker_config *config;
    const struct rmq_network_events *events;
    void *ctx;
    SSL_CTX *tls;
    LIST_HEAD(, rmq_connection) connections;
    size_t large_bytes;
    uint64_t last_serial;
};

struct rmq_connection {
    LIST_ENTRY(rmq_connection) link;
    struct rmq_network *network;
    char *address;
    enum rmq_channel channel;
    struct rmq_socket *socket;
    uint64_t serial;
    struct rmq_buffer in, out;
    size_t written;     /* of `out` */
    size_t large_bytes; /* its part of the network's */
    struct rmq_call *calls;
    uint32_t next_opaque;
    int64_t heard_ms; /* 0 if the server has sent nothing since it opened */
    char *failure;    /* set from when it must close until it has */
    struct task flush, close;
    struct timer expiry, large_turn;
};

static int64_t now_ms(const struct rmq_connection *connection)
{
    return clock_now_ms(&connection->network->loop->clock);
}

static void close_soon(struct rmq_connection *connection, const char *why)
{
    if (!connection->failure)
        connection->failure = xprintf("%s: %s", connection->address, why);
    task_soon(&connection->close);
}

static void fail_call(struct rmq_call *call, const char *why)
{
    rmq_call_cancel(call);
    call->on_reply(call->ctx, &(struct rmq_frame){.code = RMQ_NO_REPLY, .remark = span_of(why)});
}

/* Reading ---------------------------------------------------------------------------------------------- */

static size_t usual_input_bytes(const struct rmq_connection *connection)
{
    return connection->channel == RMQ_PULLS ? PULL_BUFFER_BYTES : OTHER_BUFFER_BYTES;
}

static void resize_input(struct rmq_connection *connection, size_t bytes)
{
    struct rmq_network *network = connection->network;
    size_t large_bytes = connection->channel == RMQ_PULLS && bytes > PULL_BUFFER_BYTES ? bytes : 0;
    bool gives_back = large_bytes < connection->large_bytes;
    network->large_bytes += large_bytes - connection->large_bytes;
    connection->large_bytes = large_bytes;
    if (bytes) {
        connection->in.data = xrealloc(connection->in.data, bytes);
        connection->in.capacity = bytes;
    } else {
        rmq_buffer_clear(&connection->in);
    }
    struct rmq_connection *other = NULL;
    LIST_FOREACH (other, &network->connections, link) {
        if (gives_back && timer_is_set(&other->large_turn)) {
            timer_after(&other->large_turn, 0);
            break;
        }
    }
}

static void on_large_turn(void *ctx)
{
    struct rmq_connection *connection = ctx;
    resize_input(connection, rmq_frame_size(rmq_buffer_span(&connection->in)));
    rmq_socket_pause(connection->socket, false);
}

/* Sizes the buffer for the frame that has begun to arrive. */
static void fit_input(struct rmq_connection *connection)
{
    size_t frame_bytes = rmq_frame_size(rmq_buffer_span(&connection->in));
    size_t usual = usual_input_bytes(connection);
    size_t wanted = frame_bytes > usual ? frame_bytes : usual;
    size_t others = connection->network->large_bytes - connection->large_bytes;
    if (wanted == connection->in.capacity)
        return;
    if (connection->channel == RMQ_PULLS && wanted > usual && others &&
        others + wanted > LARGE_FRAMES_BYTES) {
        rmq_socket_pause(connection->socket, true);
        timer_after(&connection->large_turn, LARGE_FRAME_WAIT_MS);
    } else {
        resize_input(connection, wanted);
    }
}

static void dispatch(struct rmq_connection *connection, const struct rmq_frame *frame)
{
    if (!(frame->flags & RMQ_FLAG_REPLY)) {
        connection->network->events->on_request(connection->network->ctx, connection, frame);
        return;
    }
    struct rmq_call *call = NULL;
    HASH_FIND(hh, connection->calls, &frame->opaque, sizeof frame->opaque, call);
    if (call) {
        rmq_call_cancel(call);
        call->on_reply(call->ctx, frame);
    }
}

static void dispatch_frames(struct rmq_connection *connection)
{
    struct rmq_cursor in = {rmq_buffer_span(&connection->in)};
    while (!connection->failure) {
        size_t size = rmq_frame_size(in.rest);
        struct rmq_frame frame;
        if (size <= RMQ_MAX_FRAME_BYTES && (size == 0 || size > in.rest.size))
            break;
        if (size <= RMQ_MAX_FRAME_BYTES && rmq_frame_decode(rmq_take(&in, size), &frame))
            dispatch(connection, &frame);
        else
            close_soon(connection, "the server does not speak RocketMQ's Remoting protocol");
    }
    if (in.rest.size && in.rest.size < connection->in.size)
        memmove(connection->in.data, in.rest.data, in.rest.size);
    connection->in.size = in.rest.size;
}

static void on_readable(void *ctx)
{
    struct rmq_connection *connection = ctx;
    struct rmq_buffer *in = &connection->in;
    if (connection->failure)
        return;
    if (!in->capacity)
        fit_input(connection);
    struct error err;
    ssize_t count = rmq_socket_read(connection->socket, in->data + in->size, in->capacity - in->size, &err);
    if (count < 0) {
        /* A server that insists on TLS, or on a client certificate, just hangs up. */
        const char *hint = connection->network->tls ? "tls_cert" : "tls";
        char *why = connection->heard_ms ? xstrdup(err.text)
                                         : xprintf("%s before any reply; it may need %s", err.text, hint);
        close_soon(connection, why);
        free(why);
    } else if (count > 0) {
        connection->heard_ms = now_ms(connection);
        in->size += (size_t)count;
        dispatch_frames(connection);
        if (!connection->failure)
            fit_input(connection);
    }
}

/* Writing ---------------------------------------------------------------------------------------------- */

static void on_writable(void *ctx)
{
    struct rmq_connection *connection = ctx;
    struct rmq_buffer *out = &connection->out;
    if (connection->failure || !out->size)
        return;
    struct error err;
    struct span unsent = {out->data + connection->written, out->size - connection->written};
    ssize_t count = rmq_socket_write(connection->socket, unsent, &err);
    if (count < 0) {
        close_soon(connection, err.text);
        return;
    }
    connection->written += (size_t)count;
    if (connection->written >= out->size - connection->written) {
        out->size -= connection->written;
        memmove(out->data, out->data + connection->written, out->size);
        connection->written = 0;
    }
    if (!out->size && out->capacity > KEPT_OUTPUT_BYTES)
        rmq_buffer_clear(out);
}

static void on_connect_failed(void *ctx, const char *why)
{
    close_soon(ctx, why);
}

static void send_encoded(struct rmq_connection *connection, struct rmq_buffer *frame)
{
    static const struct rmq_socket_events events = {on_readable, on_writable, on_connect_failed};
    struct rmq_network *network = connection->network;
    if (!connection->socket)
        connection->socket =
            rmq_socket_open(network->loop, network->tls, connection->address, &events, connection);
    if (connection->out.size > MAX_OUTPUT_BYTES) {
        close_soon(connection, "the server has stopped reading");
    } else if (!connection->out.size && frame->size > connection->out.capacity) {
        struct rmq_buffer smaller = connection->out;
        connection->out = *frame;
        *frame = smaller;
    } else {
        rmq_put(&connection->out, rmq_buffer_span(frame));
    }
    rmq_buffer_clear(frame);
    task_soon(&connection->flush);
}

/* Calls ------------------------------------------------------------------------------------------------ */

void rmq_call_encoded(struct rmq_call *call, struct rmq_connection *connection, struct rmq_buffer *request,
                      int64_t timeout_ms)
{
    call->connection = connection;
    call->opaque = connection->next_opaque++;
    call->sent_ms = now_ms(connection);
    call->deadline_ms = call->sent_ms + timeout_ms;
    HASH_ADD(hh, connection->calls, opaque, sizeof call->opaque, call);
    timer_by(&connection->expiry, call->deadline_ms);
    rmq_frame_set_opaque(request, call->opaque);
    send_encoded(connection, request);
}

void rmq_call(struct rmq_call *call, struct rmq_connection *connection, struct rmq_frame *request,
              int64_t timeout_ms)
{
    struct rmq_buffer encoded = rmq_frame_encode(request, connection->network->config);
    rmq_call_encoded(call, connection, &encoded, timeout_ms);
}

void rmq_call_cancel(struct rmq_call *call)
{
    if (call->connection)
        HASH_DEL(call->connection->calls, call);
    call->connection = NULL;
}

void rmq_send_one_way(struct rmq_connection *connection, struct rmq_frame *request)
{
    request->flags = RMQ_FLAG_ONE_WAY;
    request->opaque = connection->next_opaque++;
    struct rmq_buffer encoded = rmq_frame_encode(request, connection->network->config);
    send_encoded(connection, &encoded);
}

void rmq_send_reply(struct rmq_connection *connection, const struct rmq_frame *request,
                    struct rmq_frame *reply)
{
    if (request->flags & RMQ_FLAG_ONE_WAY)
        return;
    reply->flags = RMQ_FLAG_REPLY;
    reply->opaque = request->opaque;
    struct rmq_buffer encoded = rmq_frame_encode(reply, connection->network->config);
    send_encoded(connection, &encoded);
}

/* Fails one call at a time, since its callback may cancel any other. */
static void on_expiry(void *ctx)
{
    struct rmq_connection *connection = ctx;
    struct rmq_call *first = connection->calls;
    for (struct rmq_call *call = first; call && first->deadline_ms > now_ms(connection);
         call = call->hh.next) {
        if (call->deadline_ms < first->deadline_ms)
            first = call;
    }
    if (!first)
        return;
    if (first->deadline_ms > now_ms(connection)) {
        timer_at(&connection->expiry, first->deadline_ms);
    } else if (connection->heard_ms < first->sent_ms) {
        close_soon(connection, "the server does not answer");
    } else {
        char *why = xprintf("%s: no reply in time", connection->address);
        timer_after(&connection->expiry, 0);
        fail_call(first, why);
        free(why);
    }
}

/* Lifetimes -------------------------------------------------------------------------------------------- */

static void reset(struct rmq_connection *connection)
{
    rmq_socket_close(connection->socket);
    connection->socket = NULL;
    connection->serial = ++connection->network->last_serial;
    timer_stop(&connection->large_turn);
    task_stop(&connection->flush);
    resize_input(connection, 0);
    rmq_buffer_clear(&connection->out);
    connection->written = 0;
    connection->heard_ms = 0;
}

static void on_close(void *ctx)
{
    struct rmq_connection *connection = ctx;
    char *why = connection->failure;
    connection->failure = NULL;
    reset(connection);
    /* Calls are in the order in which they were made, and those made from here on are for the next socket. */
    uint32_t first_new = connection->next_opaque;
    connection->network->events->on_closed(connection->network->ctx, connection, why);
    while (connection->calls && (int32_t)(connection->calls->opaque - first_new) < 0)
        fail_call(connection->calls, why);
    if (connection->calls)
        timer_after(&connection->expiry, 0);
    free(why);
}

struct rmq_connection *rmq_connection(struct rmq_network *network, const char *address,
                                      enum rmq_channel channel)
{
    struct rmq_connection *connection = NULL;
    LIST_FOREACH (connection, &network->connections, link) {
        if (connection->channel == channel && strcmp(connection->address, address) == 0)
            return connection;
    }
    connection = xmalloc(sizeof *connection);
    *connection = (struct rmq_connection){.network = network,
                                          .address = xstrdup(address),
                                          .channel = channel,
                                          .serial = ++network->last_serial};
    struct clock *clock = &network->loop->clock;
    task_init(&connection->flush, clock, on_writable, connection);
    task_init(&connection->close, clock, on_close, connection);
    timer_init(&connection->expiry, clock, on_expiry, connection);
    timer_init(&connection->large_turn, clock, on_large_turn, connection);
    LIST_INSERT_HEAD(&network->connections, connection, link);
    return connection;
}

uint64_t rmq_connection_serial(const struct rmq_connection *connection)
{
    return connection->serial;
}

void rmq_network_drop(struct rmq_network *network, const char *address, const char *why)
{
    struct rmq_connection *connection = NULL;
    LIST_FOREACH (connection, &network->connections, link) {
        if (connection->socket && strcmp(connection->address, address) == 0)
            close_soon(connection, why);
    }
}

struct rmq_network *rmq_network_new(struct loop *loop, const struct broker_config *config,
                                    const struct rmq_network_events *events, void *ctx, struct error *err)
{
    SSL_CTX *tls = config->tls ? rmq_tls_new(config, err) : NULL;
    if (config->tls && !tls)
        return NULL;
    struct rmq_network *network = xmalloc(sizeof *network);
    *network = (struct rmq_network){.loop = loop, .config = config, .events = events, .ctx = ctx, .tls = tls};
    return network;
}

void rmq_network_free(struct rmq_network *network)
{
    if (!network)
        return;
    while (!LIST_EMPTY(&network->connections)) {
        struct rmq_connection *connection = LIST_FIRST(&network->connections);
        LIST_FIRST(&network->connections) = LIST_NEXT(connection, link);
        reset(connection);
        task_stop(&connection->close);
        timer_stop(&connection->expiry);
        free(connection->failure);
        free(connection->address);
        free(connection);
    }
    SSL_CTX_free(network->tls);
    free(network);
}
