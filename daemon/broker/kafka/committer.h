/* A member's commits: gathered into one request at a time, and held back while it rejoins.
 *
 * A commit sent behind a JoinGroup reaches the coordinator with the generation before, and librdkafka takes
 * the refusal to mean that every partition is lost. It starts a join on the answer to a heartbeat, on ours to
 * a rebalance, or on metadata that shows new partitions. So a commit goes only while it waits for us, or when
 * statistics taken since the last such answer show it steady. Except for the instant in which metadata passes
 * between its threads, neither rests on how soon a thread runs. */
#ifndef MQS_BROKER_KAFKA_COMMITTER_H
#define MQS_BROKER_KAFKA_COMMITTER_H

#include "broker/kafka/client.h"

STAILQ_HEAD(kafka_commit_list, kafka_commit);

struct kafka_committer {
    struct kafka_client *client;
    const char *topic;
    struct kafka_commit_list waiting;
    struct kafka_commit_list sent;
    bool is_awaited;   /* librdkafka is waiting for our answer to a rebalance */
    int64_t steady_us; /* when its latest statistics were taken, if they show it steady; else 0 */
    struct timer flush;
};

void kafka_committer_init(struct kafka_committer *committer, struct kafka_client *client, const char *topic);

/* Fails the commits that are open. */
void kafka_committer_clear(struct kafka_committer *committer);

void kafka_committer_add(struct kafka_committer *committer, int32_t partition, int64_t offset,
                         struct request *request);

/* Fails the partition's commits that have not been sent: it is no longer ours. */
void kafka_committer_forget(struct kafka_committer *committer, int32_t partition);

/* Call with each of the member's events, before acting on it. */
void kafka_committer_on_event(struct kafka_committer *committer, rd_kafka_event_t *event);

/* Call once a rebalance has been answered. */
void kafka_committer_on_answered(struct kafka_committer *committer);

#endif
