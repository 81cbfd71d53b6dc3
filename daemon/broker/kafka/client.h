/* One librdkafka handle, joined to the loop. */
#ifndef MQS_BROKER_KAFKA_CLIENT_H
#define MQS_BROKER_KAFKA_CLIENT_H

#include "broker/kafka/settings.h"
#include "broker/kafka/wire.h"
#include "broker/kafka/worker.h"

struct kafka_client {
    struct kafka *kafka;
    rd_kafka_t *rk;
    rd_kafka_queue_t *events;
    rd_kafka_queue_t *messages; /* a fetcher's */
    struct kafka_wire wire;

    /* The owner may set these. on_event gets all but log lines and the answers to calls.
     * on_wake follows each round of events. */
    void (*on_event)(void *ctx, rd_kafka_event_t *event);
    void (*on_wake)(void *ctx);
    void *ctx;

    bool ignores_answers; /* their calls are gone */
    bool was_assigned;    /* a member that has had a rebalance event */
    size_t users;
    int fd;
    struct event *wake;
    rd_kafka_topic_t **topics;
    size_t topic_count;
    struct kafka_job destroy;
    LIST_ENTRY(kafka_client) link; /* while it lingers */
};

/* Takes `conf`, even on failure. The client starts to connect, and has one user. */
struct kafka_client *kafka_client_new(struct kafka *kafka, enum kafka_role role, rd_kafka_conf_t *conf,
                                      struct error *err);

/* The client in *slot, made with the role's plain settings if there is none. */
struct kafka_client *kafka_client_shared(struct kafka *kafka, struct kafka_client **slot,
                                         enum kafka_role role, struct error *err);

struct kafka_client *kafka_client_keep(struct kafka_client *client);

/* With its last user gone, a client is destroyed on a worker, and tells no group. Accepts NULL. */
void kafka_client_release(struct kafka_client *client);

/* Releases a member's client. Before 2.3, librdkafka aborts if one is destroyed between its first JoinGroup
 * and its first assignment. Such a client lingers until it has one, or until the process ends. */
void kafka_client_release_member(struct kafka_client *client);

/* Takes the client off the loop, for good. */
void kafka_client_mute(struct kafka_client *client);

/* If *slot is `client`, empties it, so that the next use makes a new one. */
void kafka_client_retire(struct kafka_client **slot, struct kafka_client *client);

/* Looks at the queues again on the next turn. */
void kafka_client_wake(struct kafka_client *client);

/* A handle that lives as long as the client. NULL if the name is not a legal one. */
rd_kafka_topic_t *kafka_client_topic(struct kafka_client *client, const char *name);

#endif
