/* What the rest of the program knows of a broker: topics of queues that can be read and written, stored
 * offsets, and groups whose members share queues out by lease. RocketMQ, Kafka and the memory broker each
 * implement it.
 *
 * Rules for every call:
 * - Arguments are borrowed for the call alone, and a callback's arguments for the callback alone.
 * - No callback runs before the call returns. A callback may make any call, and may close its own stream or
 *   cancel any request; only closing the member or freeing the broker must wait for a later turn.
 * - A request completes exactly once, within about 10 s, unless it is cancelled. A back end finds routes and
 *   connects on demand, but a failed request is the caller's to repeat. Streams and members never give up:
 *   they report the trouble and retry by themselves.
 * - Topic and group names are as in the settings, with no namespace. A queue is "broker-a/2" or "2". */
#ifndef MQS_BROKER_BROKER_H
#define MQS_BROKER_BROKER_H

#include "broker/message.h"
#include "config/config.h"

/* A lease is trusted for this long from when its renewal was sent. */
enum { BROKER_LEASE_MS = 5000 };

/* Every sidecar's client id starts with this, and no other client's does. */
#define BROKER_SIDECAR_PREFIX "mq-sidecar-"

struct broker;
struct stream;
struct member;

struct place {
    const char *topic;
    const char *queue;
};

/* Requests -------------------------------------------------------------------------------------------- */

enum broker_status {
    BROKER_OK,
    BROKER_FAILED,  /* may work later; a write may or may not have been stored */
    BROKER_MISSING, /* no such topic, queue or group */
    BROKER_DENIED,  /* credentials or permissions */
    BROKER_ILLEGAL, /* the broker will never take this: for a write, a message is too large or malformed */
};

struct queue_info {
    const char *name;
    bool writable;
    bool is_unreadable; /* consumers may not read it */
};

struct member_info {
    const char *id;
    const char *subscription; /* as text, such as "order_event: A || B"; NULL if the broker cannot tell */
    bool differs;             /* from the subscription that was asked about */
};

struct broker_reply {
    enum broker_status status;
    const char *error; /* names the cause and never a secret; NULL with BROKER_OK */
    int64_t offset;
    int64_t end_offset;
    const int64_t *offsets;
    const struct queue_info *queues;
    const struct member_info *members;
    const char *const *topics;
    const char *text;
    size_t count;
};

/* The caller owns this, usually embedded, and sets the first three fields. One serves one request at a time;
 * it is free again, and may be freed, from when on_done starts or broker_cancel() returns. */
struct request {
    void (*on_done)(void *ctx, const struct broker_reply *reply);
    void (*on_message)(void *ctx, const struct message *message); /* for `read` only */
    void *ctx;
    struct request **holder; /* the back end's pointer to this request while it is pending */
};

static inline bool request_is_pending(const struct request *request)
{
    return request->holder != NULL;
}

/* No more callbacks for this request. What it asked for may still happen. Safe if it is not pending. */
static inline void broker_cancel(struct request *request)
{
    if (request->holder)
        *request->holder = NULL;
    request->holder = NULL;
}

/* For back ends: keeps `request` in *holder, which must not move. It turns NULL if the request is cancelled.
 */
static inline void request_hold(struct request **holder, struct request *request)
{
    *holder = request;
    request->holder = holder;
}

/* For back ends: completes the held request, unless it was cancelled. */
static inline void request_finish(struct request **holder, const struct broker_reply *reply)
{
    struct request *request = *holder;
    if (request) {
        broker_cancel(request);
        request->on_done(request->ctx, reply);
    }
}

/* Streams: one queue, read in order ------------------------------------------------------------------- */

struct stream_events {
    /* Offsets rise, with gaps for what was filtered out. Return false to refuse the message: the stream's
     * room becomes 0, and the same message comes again once there is room. */
    bool (*on_message)(void *ctx, const struct message *message);
    /* After each run of messages, and after an empty reply (the first at once, without waiting for messages):
     * all below next_offset has been offered. end_offset is the end of the queue as last heard. */
    void (*on_progress)(void *ctx, int64_t next_offset, int64_t end_offset);
    /* The position is no longer valid: its data expired, it is past the end, the broker has given earlier
     * offsets to new messages, or an operator reset the group. The stream now does nothing until it is
     * closed; `offset` is where to open the next. */
    void (*on_moved)(void *ctx, int64_t offset, const char *why);
    /* The stream cannot read and keeps trying. The next on_progress means that it has recovered. */
    void (*on_trouble)(void *ctx, enum broker_status status, const char *why);
};

struct stream_options {
    struct place place;
    int64_t offset;
    int64_t known_end;     /* messages exist below this offset, though the broker may not show them yet */
    struct member *member; /* for a leased queue: read as this member, with its filter. Else NULL, and... */
    const char *group;     /* ...everything is read, under this group's name if the broker wants one */
    const struct stream_events *events;
    void *ctx;
};

/* Members: a group's queues, shared out by lease ------------------------------------------------------ */

/* The life of a queue here is on_assign, any number of on_refused and on_lease, perhaps on_revoke, and then
 * either the caller's `release` or on_lost. After that it can be assigned again. */
struct member_events {
    /* The queue is this member's share, though it may not have the lease yet. */
    void (*on_assign)(void *ctx, struct place place);
    /* Nobody else can have the queue before until_ms on our clock. Comes again on each renewal. */
    void (*on_lease)(void *ctx, struct place place, int64_t until_ms);
    /* The lease is not to be had now. With `taken`, another client holds it, so any lease of ours is over. */
    void (*on_refused)(void *ctx, struct place place, bool taken, const char *why);
    /* Drain, commit and `release` within this time (or INT64_MAX). The lease is renewed meanwhile. */
    void (*on_revoke)(void *ctx, struct place place, int64_t within_ms);
    /* The queue is gone, with no chance to commit. */
    void (*on_lost)(void *ctx, struct place place, const char *why);
    /* An operator moved the group's offset, and expects the owner to go there and commit it. */
    void (*on_reset)(void *ctx, struct place place, int64_t offset);
    /* How many members the group has, and how many of those are not sidecars. Comes before the first
     * on_lease, and on each change. */
    void (*on_members)(void *ctx, size_t count, size_t foreign);
    /* Why the member cannot join or learn its share; NULL once that is over. */
    void (*on_trouble)(void *ctx, const char *why);
    /* A lasting fault that does not stop it, such as members that subscribe differently; NULL once it is
     * gone. */
    void (*on_warning)(void *ctx, const char *what);
    /* For the broker's own admin tools: the queue's committed offset and how many messages are buffered. */
    void (*describe)(void *ctx, struct place place, int64_t *commit_offset, size_t *buffered);
    /* After `leave`: the broker has been told, or could not be within a few seconds. */
    void (*on_left)(void *ctx);
};

/* One attempt at a message, for the broker's message trace. */
struct trace_record {
    const struct message *message;
    int64_t started_unix_ms;
    int64_t duration_ms;
    uint32_t attempt;
    enum trace_result { TRACE_SUCCESS, TRACE_TIMEOUT, TRACE_FAILED } result;
};

/* The back end ---------------------------------------------------------------------------------------- */

struct broker_ops {
    /* Closes what is still open. Pending requests are cancelled. */
    void (*free)(struct broker *broker);

    /* reply: queues and count, in the order in which the broker's own producers number them. Never answered
     * from a cache. */
    void (*list_queues)(struct broker *broker, const char *topic, struct request *request);

    /* reply: topics and count, those in which `group` has a stored offset. Asks the servers that hold
     * `topic`. The count is 0 if the group is unknown, or if the server does not support or permit the
     * request. */
    void (*list_group_topics)(struct broker *broker, const char *group, const char *topic,
                              struct request *request);

    /* reply: offset, of the first message at or after an earliest, latest or time position; else the end. */
    void (*find_offset)(struct broker *broker, struct place place, struct position position,
                        struct request *request);

    /* reply: offset, the group's next to read, or -1 if it has none. Never guess: a failure is a failure.
     * `member` is NULL for a group that we have not joined. A broadcasting member keeps all offsets that pass
     * through it in state_dir, whatever their group. */
    void (*get_commit)(struct broker *broker, struct member *member, const char *group, struct place place,
                       struct request *request);
    void (*commit)(struct broker *broker, struct member *member, const char *group, struct place place,
                   int64_t offset, struct request *request);

    /* Reads once, unfiltered, without waiting for new messages: on_message for up to max_count of them from
     * `offset` on, and at least one if there is one. Expired offsets are skipped.
     * reply: offset, where to read next; and end_offset. */
    void (*read)(struct broker *broker, const char *group, struct place place, int64_t offset,
                 size_t max_count, struct request *request);

    /* Stores messages durably, in order. They total at most 512 KiB unless there is only one. Bodies may be
     * empty and must be read back as they were. reply: offsets and count, one for each. */
    void (*write)(struct broker *broker, struct place place, const struct message *messages, size_t count,
                  struct request *request);

    /* A stream starts with no room. `room` is about how many more bytes of messages the caller wants now, and
     * bounds what the back end has in flight or holds for it; any room above 0 allows one message or one
     * pull. It stays as set until it is set again, usually from on_progress. Close a member's streams before
     * `release`, or inside on_lost. */
    struct stream *(*open_stream)(struct broker *broker, const struct stream_options *options);
    void (*set_room)(struct stream *stream, size_t bytes);
    void (*close_stream)(struct stream *stream);

    /* Joins the subscription's group, and asks for its share of the topic (and on RocketMQ, of %RETRY%group).
     */
    struct member *(*join)(struct broker *broker, const struct subscription_config *subscription,
                           const struct member_events *events, void *ctx);
    /* Also shares out these queues, which the source topic no longer has, among the group's sidecars, so that
     * their open cases have an owner. Replaces the previous list. The caller neither reads nor commits them.
     * NULL where a topic cannot lose queues. */
    void (*retain_queues)(struct member *member, const struct word_list *queues);
    /* Gives a queue up, asked for or not. If it is still our share, it is assigned again. */
    void (*release)(struct member *member, struct place place);
    /* Breaks the lock of `owner` on a queue that is our share, if that is a sidecar that has left the group.
     * The caller then waits out one lease before it delivers. Does nothing where locks go with membership. */
    void (*evict)(struct member *member, struct place place, const char *owner);
    /* Leaves the group; the caller has released every queue. No event but on_left follows. */
    void (*leave)(struct member *member);
    /* Frees the member, at any time, and without telling the broker. */
    void (*close_member)(struct member *member);
    /* NULL unless message trace is on. */
    void (*trace)(struct member *member, const struct trace_record *record);

    /* Creates or widens the subscription's poison and state topics, so that each has every queue of its
     * source topic, and whatever else the subscription needs. Never narrows. With print_only it changes
     * nothing. reply: text, lines that say what was done, or the commands that would do it. */
    void (*provision)(struct broker *broker, const struct subscription_config *subscription, bool print_only,
                      struct request *request);
    /* reply: members and count, of the subscription's group, without joining it. */
    void (*list_members)(struct broker *broker, const struct subscription_config *subscription,
                         struct request *request);

    /* The rest tell what the broker's own clients would do, and ask it nothing. */

    /* Which of `count` queues, in the order of list_queues, its Java producer sends this key to. */
    size_t (*queue_for_key)(struct span key, size_t count);
    /* The id of the message stored there, for free(). NULL where a message keeps the id it was written with.
     */
    char *(*id_at)(struct place place, int64_t offset);
    /* The other topic that `join` asks for a share of, for free(). NULL where there is none. */
    char *(*retry_topic)(const struct subscription_config *subscription);
};

/* A back end's own struct starts with this. */
struct broker {
    const struct broker_ops *ops;
    size_t reserved_bytes; /* the part of buffer_memory that it takes for buffers outside streams' room */
};

#endif
