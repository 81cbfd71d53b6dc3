/* The daemon's own memory cluster, and the socket on which it serves commands. */
#include "base/unix_socket.h"
#include "broker/memory/client.h"
#include "broker/memory/sockets.h"
#include "broker/memory/store.h"
#include "broker/memory/wire.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_GUESTS = 64, MAX_TOPICS = 4 * CONFIG_MAX_SUBSCRIPTIONS, MAX_OUTPUT_BYTES = 4 << 20 };

struct host {
    struct loop *loop;
    struct memory_cluster *cluster;
    size_t queues;
    struct unix_listener *listener;
    TAILQ_HEAD(, guest) guests;
    size_t guest_count;
};

struct guest {
    struct host *host;
    TAILQ_ENTRY(guest) link;
    struct bufferevent *socket;
    struct broker *client;
    size_t busy; /* calls that are being served, apart from pulls that wait */
    struct task resume;
};

/* What the guest calls a request that the cluster has. */
struct ticket {
    struct guest *guest;
    uint64_t number;
};

static void free_guest(struct guest *guest)
{
    struct memory_call *call;
    TAILQ_FOREACH (call, &memory_client_of(guest->client)->calls, in_client)
        free(call->ctx);
    guest->client->ops->free(guest->client);
    task_stop(&guest->resume);
    bufferevent_free(guest->socket);
    TAILQ_REMOVE(&guest->host->guests, guest, link);
    guest->host->guest_count--;
    free(guest);
}

static void on_served(void *ctx, struct memory_call *call)
{
    struct ticket *ticket = ctx;
    if (call->status != BROKER_OK)
        memory_call_drop_records(call);
    memory_wire_put(bufferevent_get_output(ticket->guest->socket), call, ticket->number);
    ticket->guest->busy -= !call->waits;
    task_soon(&ticket->guest->resume);
    free(ticket);
}

static void serve(struct guest *guest, struct memory_call *call, uint64_t number)
{
    struct host *host = guest->host;
    /* A guest sets queue_count for topics that its settings name: a reload may have added them. */
    if (call->queue_count && HASH_COUNT(host->cluster->topics) < MAX_TOPICS)
        memory_create_topic(host->cluster, call->place.topic, host->queues);
    struct ticket *ticket = xmalloc(sizeof *ticket);
    *ticket = (struct ticket){guest, number};
    guest->busy += !call->waits;
    memory_client_send(memory_client_of(guest->client), call, on_served, ticket);
}

/* Takes one request at a time, and none while the guest is behind with its replies. */
static void take_requests(void *ctx)
{
    struct guest *guest = ctx;
    bool broken = false;
    while (!guest->busy && evbuffer_get_length(bufferevent_get_output(guest->socket)) < MAX_OUTPUT_BYTES) {
        uint64_t number = 0;
        struct memory_call *call = memory_wire_take(bufferevent_get_input(guest->socket), &number, &broken);
        if (!call)
            break;
        serve(guest, call, number);
    }
    if (broken) {
        log_warning("memory broker closed a connection", log_str("why", "a malformed or oversized request"));
        free_guest(guest);
    }
}

static void on_ready(struct bufferevent *socket, void *ctx)
{
    take_requests(ctx);
}

static void on_closed(struct bufferevent *socket, short what, void *ctx)
{
    free_guest(ctx);
}

static void on_accept(void *ctx, int fd)
{
    struct host *host = ctx;
    if (host->guest_count == MAX_GUESTS) {
        log_warning("memory broker refused a connection", log_int("limit", MAX_GUESTS));
        close(fd);
        return;
    }
    struct guest *guest = xcalloc(1, sizeof *guest);
    guest->host = host;
    guest->client = memory_client_new(host->cluster, &host->loop->clock, NULL);
    guest->socket = bufferevent_socket_new(host->loop->base, fd, BEV_OPT_CLOSE_ON_FREE);
    task_init(&guest->resume, &host->loop->clock, take_requests, guest);
    bufferevent_setcb(guest->socket, on_ready, on_ready, on_closed, guest);
    bufferevent_setwatermark(guest->socket, EV_READ, 0, MEMORY_MAX_FRAME_BYTES + sizeof(uint64_t));
    bufferevent_enable(guest->socket, EV_READ);
    TAILQ_INSERT_TAIL(&host->guests, guest, link);
    host->guest_count++;
}

static void free_host(void *ctx)
{
    struct host *host = ctx;
    struct guest *guest, *next;
    TAILQ_FOREACH_SAFE (guest, &host->guests, link, next)
        free_guest(guest);
    unix_listener_free(host->listener);
    memory_cluster_free(host->cluster);
    free(host);
}

struct broker *memory_open_host(const struct broker_setup *setup, const char *path, struct error *err)
{
    const struct config *config = setup->config;
    struct host *host = xcalloc(1, sizeof *host);
    host->loop = setup->loop;
    host->queues = (size_t)config->broker.queues;
    TAILQ_INIT(&host->guests);
    struct unix_listener_setup listening = {.path = path, .mode = 0600, .on_accept = on_accept, .ctx = host};
    host->listener = unix_listen(setup->loop, &listening, err);
    if (!host->listener) {
        free(host);
        return NULL;
    }
    host->cluster = memory_cluster_new(&setup->loop->clock);
    for (size_t i = 0; i < config->subscription_count; i++)
        memory_provision(host->cluster, &config->subscriptions[i], host->queues);

    struct broker *broker = memory_client_new(host->cluster, &setup->loop->clock, setup->client_id);
    struct memory_client *client = memory_client_of(broker);
    client->own_queues = host->queues;
    client->on_free = free_host;
    client->ctx = host;
    return broker;
}
