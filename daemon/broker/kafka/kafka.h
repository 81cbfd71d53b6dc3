/* What the parts of the Kafka back end share.
 *
 * librdkafka is used through several clients, each with one job, because one connection serves its requests
 * in order and a long poll or a JoinGroup would hold up the rest:
 *
 *     admin      metadata, offsets, other groups, topics     lookup.c, groups.c, provision.c
 *     producer   poisoned copies and state records           producer.c
 *     fetchers   messages, with no group                     fetcher.c, stream.c, reader.c
 *     members    assignment and commits, with no messages    member.c, shares.c, committer.c */
#ifndef MQS_BROKER_KAFKA_KAFKA_H
#define MQS_BROKER_KAFKA_KAFKA_H

#include "base/memory.h"
#include "broker/open.h"

#include <librdkafka/rdkafka.h>
#include <stdio.h>

/* How buffer_memory is spent, in units of 1/32 of it. The rest of the reserve is for the fetch being parsed
 * and for librdkafka's overhead of some 400 bytes a message. */
enum { KAFKA_QUEUE_UNITS = 2, KAFKA_BACKLOG_UNITS = 4, KAFKA_RESERVED_UNITS = 12 };

/* What a fetch of several batches may inflate to. */
enum { KAFKA_FETCH_UNITS = 8 };

/* How long librdkafka gets for one request. */
enum { KAFKA_TIMEOUT_MS = 5000 };

struct kafka {
    struct broker broker;
    struct loop *loop;
    struct clock *clock;
    const struct broker_config *config;
    const char *client_id;
    const char *admin_group; /* one that we have rights to; it is never joined */
    size_t unit_bytes;
    size_t batch_max_bytes; /* what one record batch may inflate to */
    struct kafka_workers *workers;
    struct kafka_client *admin;    /* NULL until needed */
    struct kafka_client *producer; /* likewise */
    struct kafka_streams *streams;
    LIST_HEAD(, kafka_call) calls;
    LIST_HEAD(, kafka_reader) readers;
    LIST_HEAD(, member) members;
    LIST_HEAD(, kafka_client) lingering; /* see kafka_client_release_member() */

    /* Recent results of list_queues, indexed by the hash of the topic's name. */
    struct kafka_listing {
        uint64_t topic_hash;
        int partition_count;
        int64_t listed_ms;
    } listings[64];

    /* The last failure to connect, which is the real cause of a request that then times out. */
    struct error outage;
    enum broker_status outage_status;
    int64_t outage_ms;
};

static inline struct kafka *kafka_of(struct broker *broker)
{
    return CONTAINER_OF(broker, struct kafka, broker);
}

/* A queue's partition number. A name that is not one gives a number that no topic has. */
static inline int32_t kafka_partition(const char *queue)
{
    int64_t number = -1;
    return span_to_int(span_of(queue), &number) && number >= 0 && number < INT32_MAX ? (int32_t)number
                                                                                     : INT32_MAX;
}

/* A list of one, which the caller destroys. */
static inline rd_kafka_topic_partition_list_t *kafka_list_of(struct place place, int64_t offset)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, place.topic, kafka_partition(place.queue))->offset = offset;
    return list;
}

enum { KAFKA_QUEUE_NAME_BYTES = 12 };

/* Returns `name`. */
static inline const char *kafka_queue_name(int32_t partition, char name[KAFKA_QUEUE_NAME_BYTES])
{
    (void)snprintf(name, KAFKA_QUEUE_NAME_BYTES, "%d", (int)partition);
    return name;
}

#endif
