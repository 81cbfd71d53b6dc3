/* Lists a topic's queues. */
#include "broker/rocketmq/operations.h"

#include <stdlib.h>

struct listing {
    struct rmq_job job;
    struct rmq_topic *topic;
    struct rmq_waiter waiter;
    bool is_lookup_stale; /* the awaited look-up started before the request */
};

static void on_route(void *ctx)
{
    struct listing *listing = ctx;
    const struct rmq_topic *topic = listing->topic;
    if (topic->status != BROKER_OK) {
        rmq_job_fail(&listing->job, topic->status, topic->error.text);
        return;
    }
    if (listing->is_lookup_stale) {
        listing->is_lookup_stale = false;
        rmq_topic_await_now(listing->topic, &listing->waiter);
        return;
    }
    struct queue_info *queues = NULL;
    size_t count = 0;
    for (size_t i = 0; i < topic->route.count; i++) {
        const struct rmq_shard *shard = &topic->route.shards[i];
        int writable = (shard->perm & RMQ_PERM_WRITE) && shard->master ? shard->write_queues : 0;
        for (int id = 0; !shard->absent_since_ms && (id < shard->read_queues || id < writable); id++)
            ARRAY_PUSH(queues, count) =
                (struct queue_info){xprintf("%s/%d", shard->broker, id), id < writable,
                                    !(shard->perm & RMQ_PERM_READ) || id >= shard->read_queues};
    }
    rmq_job_finish(&listing->job, &(struct broker_reply){.queues = queues, .count = count});
    for (size_t i = 0; i < count; i++)
        free((char *)queues[i].name);
    free(queues);
}

static void clear(void *job)
{
    rmq_waiter_cancel(&((struct listing *)job)->waiter);
}

void rmq_list_queues(struct broker *broker, const char *topic, struct request *request)
{
    struct rmq_client *client = rmq_client_of(broker);
    struct listing *listing = rmq_job_new(client, sizeof *listing, request, clear);
    listing->topic = rmq_client_topic(client, topic);
    listing->is_lookup_stale = rmq_topic_is_resolving(listing->topic);
    listing->waiter = (struct rmq_waiter){on_route, listing};
    rmq_topic_await_now(listing->topic, &listing->waiter);
}
