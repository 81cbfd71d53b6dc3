/* A command's connection to the memory broker of the running daemon. */
#include "base/memory.h"
#include "base/unix_socket.h"
#include "broker/memory/client.h"
#include "broker/memory/sockets.h"
#include "broker/memory/wire.h"

#include <event2/bufferevent.h>
#include <event2/event.h>
#include <stdlib.h>

struct connection {
    struct loop *loop;
    const struct config *config;
    char *path;
    struct memory_client *client;
    struct bufferevent *socket; /* NULL until it is needed */
    uint64_t serial;
};

static void fail_soon(struct memory_call *call, enum broker_status status, const char *why)
{
    if (call->task.queued)
        return;
    memory_call_fail(call, status, "%s", why);
    memory_client_answer_soon(call);
}

static void disconnect(struct connection *connection, const char *why)
{
    bufferevent_free(connection->socket);
    connection->socket = NULL;
    struct memory_call *call;
    TAILQ_FOREACH (call, &connection->client->calls, in_client)
        fail_soon(call, BROKER_FAILED, why);
}

/* The reply takes the place of the call that it answers. */
static void accept_reply(struct memory_client *client, struct memory_call *reply, uint64_t number)
{
    struct memory_call *call;
    TAILQ_FOREACH (call, &client->calls, in_client)
        if (call->serial == number)
            break;
    if (call)
        memory_client_answer_with(call, reply);
    else
        memory_call_free(reply);
}

static void on_readable(struct bufferevent *socket, void *ctx)
{
    struct connection *connection = ctx;
    struct memory_call *reply;
    uint64_t number = 0;
    bool broken = false;
    while ((reply = memory_wire_take(bufferevent_get_input(socket), &number, &broken)))
        accept_reply(connection->client, reply, number);
    if (broken)
        disconnect(connection, "the daemon's reply makes no sense; is it another version of mq-sidecar?");
}

static void on_closed(struct bufferevent *socket, short what, void *ctx)
{
    disconnect(ctx, "the daemon that holds the memory broker closed the connection");
}

static bool connect_to_daemon(struct connection *connection, struct error *err)
{
    int fd = unix_connect(connection->path, err);
    if (fd < 0)
        return error_wrap(err,
                          "with kind = memory the messages are inside the daemon, so start `mq-sidecar run` "
                          "first");
    evutil_make_socket_nonblocking(fd);
    connection->socket = bufferevent_socket_new(connection->loop->base, fd, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_setcb(connection->socket, on_readable, NULL, on_closed, connection);
    bufferevent_enable(connection->socket, EV_READ);
    return true;
}

static bool names_topic(const struct config *config, const char *topic)
{
    for (size_t i = 0; i < config->subscription_count; i++) {
        const struct subscription_config *subscription = &config->subscriptions[i];
        if (strcmp(topic, subscription->topic) == 0 || strcmp(topic, subscription->poison_topic) == 0 ||
            strcmp(topic, subscription->state_topic) == 0)
            return true;
    }
    return false;
}

static bool is_too_large(const struct memory_call *call)
{
    return call->record_count && call->records[0]->message.body.size > MESSAGE_MAX_BODY_BYTES;
}

static void send_call(void *ctx, struct memory_call *call)
{
    struct connection *connection = ctx;
    struct error err;
    if (is_too_large(call)) {
        fail_soon(call, BROKER_ILLEGAL, "the memory broker takes bodies of up to 16 MiB");
    } else if (!connection->socket && !connect_to_daemon(connection, &err)) {
        fail_soon(call, BROKER_FAILED, err.text);
    } else {
        call->serial = ++connection->serial;
        call->queue_count = names_topic(connection->config, call->place.topic);
        memory_wire_put(bufferevent_get_output(connection->socket), call, call->serial);
    }
}

static void free_connection(void *ctx)
{
    struct connection *connection = ctx;
    if (connection->socket)
        bufferevent_free(connection->socket);
    free(connection->path);
    free(connection);
}

struct broker *memory_open_guest(const struct broker_setup *setup, const char *path)
{
    struct broker *broker = memory_client_new(NULL, &setup->loop->clock, NULL);
    struct connection *connection = xmalloc(sizeof *connection);
    *connection = (struct connection){setup->loop, setup->config, xstrdup(path), memory_client_of(broker)};
    connection->client->send = send_call;
    connection->client->on_free = free_connection;
    connection->client->ctx = connection;
    return broker;
}
