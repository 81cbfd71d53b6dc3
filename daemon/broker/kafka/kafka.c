/* The Kafka back end's entry point. */
#include "broker/kafka/kafka.h"

#include "broker/kafka/call.h"
#include "broker/kafka/groups.h"
#include "broker/kafka/lookup.h"
#include "broker/kafka/member.h"
#include "broker/kafka/producer.h"
#include "broker/kafka/provision.h"
#include "broker/kafka/reader.h"
#include "broker/kafka/record.h"
#include "broker/kafka/stream.h"

#include <stdlib.h>
#include <sys/param.h>

enum { MAX_UNIT_BYTES = 4 << 20, CLOSE_MS = 1500 };

/* A batch may inflate to buffer_memory, within these. */
enum { LEAST_BATCH_BYTES = 32 << 20, MOST_BATCH_BYTES = 512 << 20 };

static void kafka_free(struct broker *broker)
{
    struct kafka *kafka = kafka_of(broker);
    kafka_readers_free(kafka);
    kafka_streams_free(kafka->streams);
    while (!LIST_EMPTY(&kafka->members))
        kafka_member_close(LIST_FIRST(&kafka->members));
    struct kafka_client *client;
    LIST_FOREACH (client, &kafka->lingering, link)
        kafka_client_mute(client);
    kafka_calls_abandon(kafka);
    kafka_client_release(kafka->producer);
    kafka_client_release(kafka->admin);
    /* A worker that is waiting for a dead broker must not hold up the exit. */
    if (kafka_workers_finish(kafka->workers, CLOSE_MS)) {
        free(kafka);
        return;
    }
    struct kafka_call *call;
    LIST_FOREACH (call, &kafka->calls, link)
        kafka_client_mute(call->client);
}

static void get_commit(struct broker *broker, struct member *member, const char *group, struct place place,
                       struct request *request)
{
    kafka_get_group_offset(kafka_of(broker), group, place, request);
}

static struct stream *open_stream(struct broker *broker, const struct stream_options *options)
{
    return kafka_stream_open(kafka_of(broker)->streams, options, kafka_member_tags(options->member));
}

/* A partition goes with membership, so there is never a lock to break. */
static void evict(struct member *member, struct place place, const char *owner)
{
}

static void list_members(struct broker *broker, const struct subscription_config *subscription,
                         struct request *request)
{
    kafka_describe_group(kafka_of(broker), subscription->group, subscription->topic, &subscription->tags,
                         request);
}

static const struct broker_ops ops = {
    .free = kafka_free,
    .list_queues = kafka_list_queues,
    .list_group_topics = kafka_list_group_topics,
    .find_offset = kafka_find_offset,
    .get_commit = get_commit,
    .commit = kafka_commit,
    .read = kafka_read,
    .write = kafka_write,
    .open_stream = open_stream,
    .set_room = kafka_stream_set_room,
    .close_stream = kafka_stream_close,
    .join = kafka_join,
    .release = kafka_release,
    .evict = evict,
    .leave = kafka_leave,
    .close_member = kafka_member_close,
    .provision = kafka_provision,
    .list_members = list_members,
    .queue_for_key = kafka_queue_for_key,
    .id_at = kafka_id_at,
};

struct broker *kafka_open(const struct broker_setup *setup, struct error *err)
{
    struct kafka *kafka = xcalloc(1, sizeof *kafka);
    kafka->loop = setup->loop;
    kafka->clock = &setup->loop->clock;
    kafka->config = &setup->config->broker;
    kafka->client_id = setup->client_id;
    kafka->admin_group =
        setup->config->subscription_count ? setup->config->subscriptions->state_group : "mq-sidecar";
    size_t buffer_bytes = (size_t)setup->config->sidecar.buffer_memory_bytes;
    kafka->unit_bytes = MIN(buffer_bytes / 32, MAX_UNIT_BYTES);
    kafka->batch_max_bytes = MIN(MAX(buffer_bytes, LEAST_BATCH_BYTES), MOST_BATCH_BYTES);
    kafka->broker = (struct broker){.ops = &ops, .reserved_bytes = KAFKA_RESERVED_UNITS * kafka->unit_bytes};
    if (kafka_settings_check(kafka, err))
        kafka->workers = kafka_workers_new(setup->loop, err);
    if (!kafka->workers) {
        free(kafka);
        return NULL;
    }
    kafka->streams = kafka_streams_new(kafka);
    return &kafka->broker;
}
