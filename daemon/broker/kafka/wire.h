/* Watches a client's requests go by, for what librdkafka's API does not tell: when the coordinator last heard
 * from a member, whether it is joining or may be about to, and how many bytes were fetched.
 *
 * librdkafka's threads write these fields and the loop reads them. Times in ms are on the loop's clock. */
#ifndef MQS_BROKER_KAFKA_WIRE_H
#define MQS_BROKER_KAFKA_WIRE_H

#include <librdkafka/rdkafka.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct kafka_wire {
    size_t inflated_max_bytes; /* for one fetch; the owner sets it before the first */
    _Atomic int64_t fetched_bytes;
    _Atomic int64_t answered_ms;    /* the last answer to a JoinGroup, SyncGroup or Heartbeat */
    _Atomic int64_t asked_after_ms; /* answered_ms as it was when the last SyncGroup or Heartbeat went out */
    _Atomic int64_t heard_ms;       /* the coordinator has had one of those two that was sent after this */
    atomic_bool has_joined;         /* a JoinGroup has been sent */
    atomic_bool join_open;          /* and not answered */
    atomic_bool fetch_open;
    atomic_bool left; /* a LeaveGroup has been answered, or has failed */

    /* When the main thread last had news that may start a join; INT64_MAX while some is on its way there. */
    int64_t news_us;
    pthread_mutex_t news_lock;
};

/* `wire` must outlive the client that is made from `conf`. */
void kafka_wire_watch(struct kafka_wire *wire, rd_kafka_conf_t *conf);

/* Call after answering a rebalance, which is news to librdkafka's main thread as a heartbeat's answer is. */
void kafka_wire_note_news(struct kafka_wire *wire);

/* Runs `act` if the main thread has had no news since `since_us`, a "ts" of its statistics. What `act` asks
 * of that thread reaches it before any more does. `act` must not wait. */
void kafka_wire_before_news(struct kafka_wire *wire, int64_t since_us, void (*act)(void *ctx), void *ctx);

#endif
