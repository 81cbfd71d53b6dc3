/* The routes of topics, as the name servers last told them. */
#ifndef MQS_ROCKETMQ_DIRECTORY_H
#define MQS_ROCKETMQ_DIRECTORY_H

#include "broker/rocketmq/connection.h"
#include "broker/rocketmq/route.h"

struct rmq_directory;
struct rmq_lookup;

/* Read-only, and lives as long as the directory. */
struct rmq_topic {
    char *name; /* as the broker has it */
    /* The last good answer. It stays when a look-up fails, so that work goes on without the name servers. */
    struct rmq_route route;
    /* How the last look-up ended, and when; 0 before the first has. */
    enum broker_status status;
    struct error error;
    int64_t checked_ms;
    struct rmq_lookup *lookup;
};

/* Embed one in its owner, and set the first two fields. */
struct rmq_waiter {
    void (*on_route)(void *ctx);
    void *ctx;
    bool waiting;
    LIST_ENTRY(rmq_waiter) link;
};

struct rmq_directory *rmq_directory_new(struct loop *loop, struct rmq_network *network,
                                        const struct broker_config *config);
void rmq_directory_free(struct rmq_directory *directory);

/* The name servers in use, for free(). */
char *rmq_directory_servers(const struct rmq_directory *directory);

/* Does not look it up yet. */
struct rmq_topic *rmq_directory_topic(struct rmq_directory *directory, const char *name);

/* Sees to it that a look-up starts within delay_ms, and calls the waiter once, when the next one has ended.
 */
void rmq_topic_await(struct rmq_topic *topic, struct rmq_waiter *waiter, int64_t delay_ms);
/* The same with no delay, and with no gap after a look-up that succeeded. The caller limits its own rate. */
void rmq_topic_await_now(struct rmq_topic *topic, struct rmq_waiter *waiter);
void rmq_waiter_cancel(struct rmq_waiter *waiter);

/* Whether a look-up is in flight. Its result can predate a change that has already been made. */
bool rmq_topic_is_resolving(const struct rmq_topic *topic);

/* A request has failed, and the route may be why. It is looked up again, at most once a second. */
void rmq_topic_doubt(struct rmq_topic *topic);

/* The address of the master that has a queue, by the present route. NULL if there is none, or if `perm` is
 * not granted; `status` and `err` then say why. */
const char *rmq_topic_master(const struct rmq_topic *topic, const char *broker, int queue_id, unsigned perm,
                             enum broker_status *status, struct error *err);

#endif
