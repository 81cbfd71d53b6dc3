/* What every part of the RocketMQ back end shares: the client itself, names as the broker has them, and the
 * lifetime of a request.
 *
 *     open.c                                              the table of operations
 *     member, health, seat, claims, roster, tools, trace  a group's members and locks
 *     stream*, read, write, offsets, queues, provision    messages, offsets and topics
 *     ask, directory, discovery, connection, socket       getting a request to the right server
 *     frame, refusal, pull, records, route, tail, ...     formats and decisions, with no I/O
 */
#ifndef MQS_ROCKETMQ_CLIENT_H
#define MQS_ROCKETMQ_CLIENT_H

#include "broker/rocketmq/directory.h"
#include "broker/rocketmq/records.h"

#define RMQ_RETRY_PREFIX "%RETRY%"

enum { RMQ_TIMEOUT_MS = 8000 };

struct rmq_client {
    struct broker broker;
    struct broker_ops ops;
    struct clock *clock;
    const struct broker_config *config;
    const char *state_dir;
    const char *id; /* NULL for a command */
    struct rmq_network *network;
    struct rmq_directory *directory;
    struct rmq_decoder decoder;
    LIST_HEAD(, rmq_job) jobs;
    LIST_HEAD(, stream) streams;
    LIST_HEAD(, member) members;
    LIST_HEAD(, rmq_offset_file) offset_files;
    size_t guesses;          /* pulls in flight at guessed offsets */
    bool lacks_group_topics; /* a broker has answered only the request for its whole offset table */
    uint64_t id_seed, id_count;
};

static inline struct rmq_client *rmq_client_of(struct broker *broker)
{
    return CONTAINER_OF(broker, struct rmq_client, broker);
}

/* A topic's or group's name with the namespace in it, for free(). */
char *rmq_full_name(const struct rmq_client *client, const char *name);

/* The inverse of rmq_full_name(), for free(). NULL if `full_name` is outside the namespace. */
char *rmq_strip_namespace(const struct rmq_client *client, struct span full_name);

/* Where the broker puts what the subscription's group has sent back, without the namespace. For free(). */
char *rmq_retry_topic(const struct subscription_config *subscription);

/* The topic that the settings call `name`. */
struct rmq_topic *rmq_client_topic(struct rmq_client *client, const char *name);

/* 32 hex digits that no other message or trace has. */
enum { RMQ_ID_BYTES = 33 };
const char *rmq_unique_id(struct rmq_client *client, char out[RMQ_ID_BYTES]);

/* A queue, as requests name it. */
struct rmq_queue {
    struct rmq_topic *topic;
    char *broker;
    int id; /* -1 if the name is not BROKER/NUMBER */
};

void rmq_queue_init(struct rmq_queue *queue, struct rmq_topic *topic, const char *name);
void rmq_queue_clear(struct rmq_queue *queue);
/* Adds the fields topic, queueId and bname. */
void rmq_queue_address(const struct rmq_queue *queue, struct rmq_frame *request);

/* A request of broker.h that is under way. The struct of each kind starts with one. */
struct rmq_job {
    LIST_ENTRY(rmq_job) link;
    struct rmq_client *client;
    struct request *request; /* NULL once it is cancelled */
    void (*clear)(void *job);
};

/* `bytes` of zeroes that start with a job. `clear` stops and releases what the rest holds. */
void *rmq_job_new(struct rmq_client *client, size_t bytes, struct request *request, void (*clear)(void *job));

/* Each of these frees the job. */
void rmq_job_finish(struct rmq_job *job, const struct broker_reply *reply);
void rmq_job_fail(struct rmq_job *job, enum broker_status status, const char *why);
void rmq_job_refused(struct rmq_job *job, const struct rmq_frame *reply);
void rmq_job_cancel(struct rmq_job *job);

#endif
