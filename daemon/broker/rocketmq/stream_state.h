/* Inside a stream: what its three files share. */
#ifndef MQS_ROCKETMQ_STREAM_STATE_H
#define MQS_ROCKETMQ_STREAM_STATE_H

#include "broker/rocketmq/member.h"

enum { MARK_EVERY = 65536 }; /* filtered offsets; it bounds an audit's rescan */

enum pull_kind { PULL_PLAIN, PULL_HELD, PULL_GUESS, PULL_PROBE, PULL_MARK, PULL_AUDIT };

struct pull {
    TAILQ_ENTRY(pull) link;
    struct stream *stream;
    struct rmq_call call;
    enum pull_kind kind;
    int64_t offset, count;
    bool unwanted; /* still awaited, because it may be the one pull that is told of a reset */
    /* A reply that came before its turn. */
    struct rmq_pulled early;
    char *early_records;
};

struct stream {
    LIST_ENTRY(stream) link;
    struct rmq_client *client;
    const struct stream_events *events; /* NULL once it has nothing more to say */
    void *ctx;
    struct member *member;
    struct rmq_queue queue;
    char *group;
    bool closed;

    int64_t position, end_offset, known_end;
    int64_t opened_ms, heard_ms;
    size_t room;
    size_t record_bytes; /* the mean of the last reply */
    int64_t stride;      /* how many messages a full reply has; 0 if the next cannot be foreseen */
    bool lively;         /* messages have come since the last hold began */
    bool troubled;
    int64_t resume_ms, pause_ms;
    int64_t check_ms; /* when to follow up the held pull, or 0 */
    bool check_again;

    struct rmq_mark mark;
    int64_t mark_due; /* the position at which to fetch a mark, if no message has brought one by then */
    struct rmq_audit audit;
    uint64_t audited_socket; /* 0 when an audit is due */

    TAILQ_HEAD(pull_list, pull) pulls;
    struct task pump;
    struct timer wake;
    struct rmq_waiter waiter;
};

static inline int64_t now_ms(const struct stream *stream)
{
    return clock_now_ms(stream->client->clock);
}

static inline const struct rmq_feed *feed_of(const struct stream *stream)
{
    return stream->member ? rmq_member_feed(stream->member, stream->queue.topic) : NULL;
}

static inline bool is_behind(const struct stream *stream)
{
    return stream->position < stream->end_offset || stream->position < stream->known_end;
}

/* stream_requests.c */

/* Sends the pulls that are due, and sets the stream's timer for those that are not yet. */
void rmq_stream_send(struct stream *stream, struct rmq_connection *connection);

/* stream_replies.c */

/* `ctx` is a pull. */
void rmq_stream_on_reply(void *ctx, const struct rmq_frame *reply);
/* Tells the caller, and pauses before the next try. */
void rmq_stream_report_trouble(struct stream *stream, enum broker_status status, const char *why);
/* The replies to the pulls that are out will not be used. */
void rmq_stream_forget_pulls(struct stream *stream);
void rmq_pull_free(struct pull *pull);

#endif
