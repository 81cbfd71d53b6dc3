/* Finds out whether a broker still has the messages that a stream has passed. No I/O.
 *
 * A broker that crashes before it has flushed, or fails over to a slave that lags, loses the tail of its log
 * and gives the same offsets to new messages. A reader that went on at its position would skip those. So a
 * stream keeps a mark, the last record that it saw, and audits it before it reads on a new connection:
 *
 *     compare   Is the marked record still there? Its store time tells it from any successor.
 *     rescan    If so, is there still nothing for the filter between it and the position?
 *     search    If not, which is the first record that was stored after it? */
#ifndef MQS_ROCKETMQ_TAIL_H
#define MQS_ROCKETMQ_TAIL_H

#include "broker/rocketmq/pull.h"

struct rmq_mark {
    int64_t offset;
    int64_t store_unix_ms; /* 0 if the record was not seen */
};

/* What a closed stream leaves to the next one on its queue. */
struct rmq_trail {
    struct rmq_mark mark;
    int64_t position;
};

struct rmq_audit {
    enum { RMQ_AUDIT_DONE, RMQ_AUDIT_COMPARE, RMQ_AUDIT_RESCAN, RMQ_AUDIT_SEARCH } stage;
    struct rmq_mark mark;
    int64_t position;
    int64_t next;      /* where to pull one message: with the stream's filter for a rescan, else with none */
    int64_t low, high; /* of the search */
    /* Once it is done: where to read on. Below `position` if new messages have, or will have, old offsets. */
    int64_t resume;
    bool mark_lost;
};

/* It is done at once if there is nothing to check. */
struct rmq_audit rmq_audit_begin(struct rmq_mark mark, int64_t position);

/* Takes the reply to the pull at audit->next. */
void rmq_audit_step(struct rmq_audit *audit, const struct rmq_pulled *pulled, struct rmq_decoder *decoder);

/* The reply's first record at or after `offset`. Its store time is 0 if there is none. */
struct rmq_mark rmq_first_record(const struct rmq_pulled *pulled, int64_t offset,
                                 struct rmq_decoder *decoder);

#endif
