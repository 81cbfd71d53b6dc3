/* A broker that lives in memory: one cluster, and any number of clients of it. It does no I/O, and behaves
 * like RocketMQ: members take queues by lock, and nothing stops a client without the lock from reading or
 * committing.
 *
 *     struct memory_cluster *cluster = memory_cluster_new(&clock);
 *     memory_provision(cluster, subscription, 4);
 *     memory_append(cluster, (struct place){"order_event", "0"}, &message);
 *     struct broker *broker = memory_client_new(cluster, &clock, "mq-sidecar-a");
 *
 * Queues are named "0", "1", ... Without a network hook, a request is answered within the same clock_run().
 */
#ifndef MQS_BROKER_MEMORY_CLUSTER_H
#define MQS_BROKER_MEMORY_CLUSTER_H

#include "base/clock.h"
#include "broker/broker.h"

enum {
    MEMORY_LOCK_MS = 60000,   /* a lock that is not renewed lasts this long */
    MEMORY_MEMBER_MS = 15000, /* and a silent member this long */
    MEMORY_RENEW_MS = 1000,
    MEMORY_TIMEOUT_MS =
        3000, /* a request with no reply fails after this, and may still be carried out later */
    MEMORY_MAX_QUEUES = 4096, /* in a topic */
};

struct memory_cluster;

struct memory_limits {
    size_t total_bytes; /* when full, what every group has committed is deleted; then writes fail. 256 MiB */
    size_t message_bytes; /* a larger one is BROKER_ILLEGAL */
};

/* Told of each change as it happens. `client_id` is NULL for a command, or a call from this header. */
struct memory_observer {
    void (*on_stored)(void *ctx, const char *client_id, struct place place, const struct message *message);
    void (*on_commit)(void *ctx, const char *client_id, const char *group, struct place place,
                      int64_t offset);
    void *ctx;
};

struct memory_cluster *memory_cluster_new(struct clock *clock);
/* Free its clients first. */
void memory_cluster_free(struct memory_cluster *cluster);
struct memory_limits *memory_limits(struct memory_cluster *cluster);
void memory_observe(struct memory_cluster *cluster, const struct memory_observer *observer);

/* Creates or widens one topic; or a subscription's source, poison and state topics. */
void memory_create_topic(struct memory_cluster *cluster, const char *topic, size_t queues);
void memory_provision(struct memory_cluster *cluster, const struct subscription_config *subscription,
                      size_t queues);
/* Sets the queue count of an existing topic, as RocketMQ's updateTopic does. A removed queue is not listed,
 * and requests for it fail with BROKER_MISSING. It keeps its messages, offsets and lock, and has them again
 * if the topic grows. No other topic changes. */
void memory_resize_topic(struct memory_cluster *cluster, const char *topic, size_t queue_count);
/* Deletes an existing topic with its messages and group offsets. After memory_create_topic(), its queues
 * start at offset 0. */
void memory_delete_topic(struct memory_cluster *cluster, const char *topic);
/* 0 if the topic does not exist. */
size_t memory_get_queue_count(struct memory_cluster *cluster, const char *topic);

/* These act at once. The queue must exist or have been removed. */

/* Returns the offset. An empty id and times of 0 are filled in. Limits do not apply. */
int64_t memory_append(struct memory_cluster *cluster, struct place place, const struct message *message);
int64_t memory_end(struct memory_cluster *cluster, struct place place);
/* NULL if there is none at that offset. */
const struct message *memory_message(struct memory_cluster *cluster, struct place place, int64_t offset);
/* Deletes the messages below `offset`, as age does. */
void memory_expire(struct memory_cluster *cluster, struct place place, int64_t offset);
/* -1 if the group has no offset. */
int64_t memory_committed(struct memory_cluster *cluster, const char *group, struct place place);
/* Stores the group's offset, as an operator would, and tells the lock's holder through on_reset. */
void memory_reset(struct memory_cluster *cluster, const char *group, struct place place, int64_t offset);
/* NULL if nobody has the lock. */
const char *memory_lock_holder(struct memory_cluster *cluster, const char *group, struct place place);
/* Forgets every lock and member, as a broker's restart does. */
void memory_forget_members(struct memory_cluster *cluster);

/* Clients --------------------------------------------------------------------------------------------- */

/* Release it with broker->ops->free(). Requests that it has sent are still carried out, and its members leave
 * their groups without unlocking, as when a connection closes. `client_id` is copied, and may be NULL. */
struct broker *memory_client_new(struct memory_cluster *cluster, struct clock *clock, const char *client_id);

enum memory_verb {
    MEMORY_LIST_QUEUES,
    MEMORY_FIND_OFFSET,
    MEMORY_GET_COMMIT,
    MEMORY_COMMIT,
    MEMORY_READ,
    MEMORY_PULL, /* a stream's */
    MEMORY_WRITE,
    MEMORY_LIST_MEMBERS,
    MEMORY_LIST_GROUP_TOPICS,
    MEMORY_RENEW, /* a member's heartbeat, locks and unlocks */
    MEMORY_LEAVE,
    MEMORY_HANG_UP, /* the news that a member's connection has closed */
    MEMORY_VERB_COUNT
};

/* A request or its reply, about to cross the network. Names that do not apply are empty. */
struct memory_packet {
    enum memory_verb verb;
    bool is_reply;
    struct place place;
    const char *group;
    int64_t offset;
};

/* All zeroes lets it through at once. */
struct memory_fate {
    int64_t delay_ms; /* CLOCK_NEVER loses it */
    /* Any but BROKER_OK fails the request: if this is its reply, after it has been carried out. */
    enum broker_status status;
};

typedef struct memory_fate memory_network(void *ctx, const struct memory_packet *packet);

/* From now on `decide` is asked about each of this client's packets. */
void memory_client_set_network(struct broker *client, memory_network *decide, void *ctx);

#endif
