/* The pull request and its reply. No I/O. */
#ifndef MQS_ROCKETMQ_PULL_H
#define MQS_ROCKETMQ_PULL_H

#include "broker/rocketmq/client.h"
#include "broker/rocketmq/filter.h"

struct rmq_pull {
    const struct rmq_queue *queue;
    const char *group;
    const struct rmq_filter *filter; /* NULL reads everything */
    int64_t offset;
    int64_t max_count;
    int64_t hold_ms; /* how long the broker may wait for a message */
};

/* The filter always goes with the request, so that another member's cannot make us skip messages. */
void rmq_pull_encode(const struct rmq_pull *pull, struct rmq_frame *request);

struct rmq_pulled {
    enum rmq_pull_outcome {
        RMQ_PULLED,   /* all below next_offset is in `records`, or did not pass the filter */
        RMQ_EXPIRED,  /* the queue now starts at next_offset */
        RMQ_PAST_END, /* next_offset is where the broker would have us go */
        RMQ_RESET,    /* an operator moved the group to next_offset. Only one pull is ever told */
    } outcome;
    int64_t next_offset, end_offset;
    struct span records;
};

/* False if the reply is a failure, or malformed. `offset` is the request's. */
bool rmq_pull_decode(const struct rmq_frame *reply, int64_t offset, struct rmq_pulled *pulled);

#endif
