/* Where a topic's queues are, and which of them are a member's share. No I/O. */
#ifndef MQS_ROCKETMQ_ROUTE_H
#define MQS_ROCKETMQ_ROUTE_H

#include "base/error.h"
#include "base/word_list.h"

enum { RMQ_PERM_READ = 4, RMQ_PERM_WRITE = 2, RMQ_MAX_QUEUES = 65536 };

/* A broker that leaves a route is remembered for this long, since it may only be restarting, or the name
 * server may be. */
enum { RMQ_ABSENCE_MS = 10 * 60 * 1000 };

/* The part of a topic that is on one broker. */
struct rmq_shard {
    char *broker;
    char *cluster;
    char *master; /* its address, or NULL if it has only slaves now */
    struct word_list slaves;
    int read_queues, write_queues;
    unsigned perm, sys_flag;
    int64_t absent_since_ms; /* 0 while the name servers list it */
};

/* All zeroes is a route with no queues. */
struct rmq_route {
    struct rmq_shard *shards; /* by broker name */
    size_t count;
};

bool rmq_route_parse(struct span body, struct rmq_route *route, struct error *err);
void rmq_route_clear(struct rmq_route *route);

/* NULL if the broker has no part of the topic. */
const struct rmq_shard *rmq_route_find(const struct rmq_route *route, const char *broker);

/* How many of its brokers are listed with a master. */
size_t rmq_route_masters(const struct rmq_route *route);

/* Replaces `route` with `fresh`, which is left empty. Brokers that `fresh` lacks stay on as absent. */
void rmq_route_update(struct rmq_route *route, struct rmq_route *fresh, int64_t now_ms);

/* How many queues it has, for reading or for writing. */
int rmq_shard_queues(const struct rmq_shard *shard);

/* How many queues of the shard consumers share out. */
int rmq_shard_readable(const struct rmq_shard *shard);

/* Sorts client ids as Java does. */
void rmq_sort_ids(struct word_list *ids);

/* Who gets a queue under Java's default allocation, as an index into the sorted ids. `member_count` is above
 * 0, and `queue_id` is one of the shard's readable ones. */
size_t rmq_route_owner(const struct rmq_route *route, const struct rmq_shard *shard, int queue_id,
                       size_t member_count);

/* Who gets a queue that its topic no longer has: one of the sidecars among the sorted `ids`, since other
 * clients do not know of it. NULL if there is no sidecar. */
const char *rmq_find_retained_owner(const struct word_list *ids, int queue_id);

#endif
