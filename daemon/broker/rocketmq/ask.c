#include "broker/rocketmq/ask.h"

#include <stdlib.h>

enum {
    /* Brokers leave it to clients to respect a topic's write permission, so a write wants a younger route. */
    WRITE_ROUTE_AGE_MS = 2000,
    ROUTE_AGE_MS = 30000,
    WAIT_FOR_NEWER_ROUTE_MS = 100,
    WAIT_FOR_ANY_ROUTE_MS = 7000,
};

static const char *find_master(const struct rmq_ask *ask, enum broker_status *status, struct error *err)
{
    static const unsigned perms[] = {[RMQ_PULLS] = RMQ_PERM_READ, [RMQ_WRITES] = RMQ_PERM_WRITE};
    return rmq_topic_master(ask->queue.topic, ask->queue.broker, ask->queue.id, perms[ask->channel], status,
                            err);
}

static void call_master(struct rmq_ask *ask, const char *master)
{
    rmq_call_encoded(&ask->call, rmq_connection(ask->job.client->network, master, ask->channel), &ask->unsent,
                     RMQ_TIMEOUT_MS);
}

static void on_route(void *ctx)
{
    struct rmq_ask *ask = ctx;
    rmq_waiter_cancel(&ask->waiter);
    timer_stop(&ask->patience);
    enum broker_status status = BROKER_FAILED;
    struct error err = {""};
    const char *master = ask->job.request ? find_master(ask, &status, &err) : NULL;
    if (master)
        call_master(ask, master);
    else
        rmq_job_fail(&ask->job, status, err.text);
}

static void on_call_reply(void *ctx, const struct rmq_frame *reply)
{
    struct rmq_ask *ask = ctx;
    if (reply->code != RMQ_SUCCESS && reply->code != RMQ_NO_OFFSET && !rmq_is_empty_pull(reply->code))
        rmq_topic_doubt(ask->queue.topic);
    if (!ask->job.request)
        rmq_job_cancel(&ask->job);
    else if (reply->code == RMQ_NO_REPLY)
        rmq_job_refused(&ask->job, reply);
    else
        ask->on_reply(ask, reply);
}

void rmq_ask_send(struct rmq_ask *ask, enum rmq_channel channel, struct rmq_frame *request,
                  void (*on_reply)(void *ask, const struct rmq_frame *reply))
{
    struct rmq_client *client = ask->job.client;
    ask->channel = channel;
    ask->on_reply = on_reply;
    ask->unsent = rmq_frame_encode(request, client->config);

    enum broker_status status = BROKER_FAILED;
    struct error err;
    const char *master = find_master(ask, &status, &err);
    int64_t age_ms = clock_now_ms(client->clock) - ask->queue.topic->checked_ms;
    int64_t max_age_ms = channel == RMQ_WRITES ? WRITE_ROUTE_AGE_MS : ROUTE_AGE_MS;
    if (master && (age_ms < max_age_ms || ask->queue.topic->status != BROKER_OK)) {
        if (age_ms > max_age_ms / 2)
            rmq_topic_doubt(ask->queue.topic);
        call_master(ask, master);
    } else {
        rmq_topic_await(ask->queue.topic, &ask->waiter, 0);
        timer_after(&ask->patience, master ? WAIT_FOR_NEWER_ROUTE_MS : WAIT_FOR_ANY_ROUTE_MS);
    }
}

static void clear(void *job)
{
    struct rmq_ask *ask = job;
    rmq_waiter_cancel(&ask->waiter);
    timer_stop(&ask->patience);
    rmq_call_cancel(&ask->call);
    rmq_buffer_clear(&ask->unsent);
    rmq_queue_clear(&ask->queue);
    free(ask->group);
}

void *rmq_ask_new(struct rmq_client *client, size_t bytes, struct rmq_topic *topic, const char *queue,
                  const char *group, struct request *request)
{
    struct rmq_ask *ask = rmq_job_new(client, bytes, request, clear);
    rmq_queue_init(&ask->queue, topic, queue);
    ask->group = group ? rmq_full_name(client, group) : NULL;
    ask->waiter = (struct rmq_waiter){on_route, ask};
    ask->call = (struct rmq_call){on_call_reply, ask};
    timer_init(&ask->patience, client->clock, on_route, ask);
    return ask;
}
