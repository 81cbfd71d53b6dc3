/* A member of a consumer group. broker.h has the contracts.
 *
 * RocketMQ keeps membership and locks on each broker separately, so a member has a seat (seat.h) at every
 * broker of its topics. This part follows the routes, and sums up what the seats have to say. */
#ifndef MQS_ROCKETMQ_MEMBER_H
#define MQS_ROCKETMQ_MEMBER_H

#include "broker/rocketmq/client.h"
#include "broker/rocketmq/filter.h"
#include "broker/rocketmq/tail.h"

enum { RMQ_SOURCE, RMQ_RETRY, RMQ_MAX_FEEDS };

/* A topic that the member reads. */
struct rmq_feed {
    struct member *member;
    char *name; /* without the namespace */
    struct rmq_topic *topic;
    struct rmq_filter filter;
    struct rmq_waiter waiter;
};

struct member {
    LIST_ENTRY(member) link;
    struct rmq_client *client;
    const struct member_events *events;
    void *ctx;
    char *group; /* with the namespace */
    enum position_kind start;
    int64_t joined_unix_ms;
    struct rmq_feed feeds[RMQ_MAX_FEEDS];
    size_t feed_count;
    struct rmq_queue *retained_queues; /* see retain_queues in broker.h */
    size_t retained_count;
    struct rmq_topic *state_topic; /* its route has the brokers of the retained queues */
    struct rmq_waiter state_waiter;
    struct rmq_offset_file *offset_file; /* set if it broadcasts */
    struct rmq_tracer *tracer;           /* NULL unless message trace is on */
    LIST_HEAD(, rmq_seat) seats;
    bool leaving, left;
    struct timer leave_deadline;

    /* What the caller was last told. */
    struct task review;
    size_t count, foreign;
    char *trouble, *warning;
    int64_t queue_count, old_queue_count, resized_ms;
};

struct member *rmq_member_join(struct broker *broker, const struct subscription_config *subscription,
                               const struct member_events *events, void *ctx);
void rmq_member_retain_queues(struct member *member, const struct word_list *queues);
void rmq_member_release(struct member *member, struct place place);
void rmq_member_evict(struct member *member, struct place place, const char *owner);
void rmq_member_leave(struct member *member);
void rmq_member_close(struct member *member);

/* NULL if it does not read that topic. */
const struct rmq_feed *rmq_member_feed(const struct member *member, const struct rmq_topic *topic);

/* The state topic's part on `broker`. NULL if it has none, or if no retained queue is on `broker`. */
const struct rmq_shard *rmq_member_find_retained_shard(const struct member *member, const char *broker);

/* NULL if it has no claim on that queue. Good for this turn of the loop. */
struct rmq_trail *rmq_member_trail(struct member *member, const struct rmq_queue *queue);

/* Looks at a message just before it is offered, and may mark it undecodable. */
void rmq_member_inspect(struct member *member, const struct rmq_feed *feed, struct rmq_records *records);

/* Passes an operator's reset on, if the queue is assigned. `topic` has the namespace. */
void rmq_member_reset(struct member *member, const char *topic, const char *broker, int queue_id,
                      int64_t offset);

/* Tells the caller if its trouble or its warning has changed. */
void rmq_member_review_health(struct member *member);

/* Tells the caller at once if the group's size has changed. */
void rmq_member_count(struct member *member);

#endif
