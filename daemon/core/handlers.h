/* Handlers that still run although their delivery is no longer live, and the keys that they keep busy.
 *
 * A handler is in one of three states:
 *
 *     confirmed   its app is connected and has not answered, so it has no expiry
 *     presumed    nobody can be asked, so it expires after about one ack_deadline
 *     remote      another sidecar has reported it in the state queue, and it expires with that report
 *
 * The handlers of one queue form a set. A set belongs to the subscription, because it outlives the lease.
 * handler_report.h tells other sidecars about it. */
#ifndef MQS_CORE_HANDLERS_H
#define MQS_CORE_HANDLERS_H

#include "base/clock.h"
#include "base/hash.h"
#include "core/handler_report.h"

struct queue;
struct subscription;

/* The longest that a handler is assumed to run without a confirmation. */
constexpr int64_t HANDLER_MAX_PRESUMED_MS = 30000;
/* A client library has reconnected and reported its handlers within this time. */
constexpr int64_t HANDLER_RECONNECT_MS = 2000;
/* In place of a key's hash: every message of the queue waits. */
constexpr uint64_t HANDLER_ALL_KEYS = 0;

struct handler {
    LIST_ENTRY(handler) link;
    struct handler_set *set;
    uint64_t token;         /* of its delivery; 0 if it was read from a report */
    int64_t block_until_ms; /* until then its keys block their lanes; afterwards their messages are held */
    int64_t expires_ms;     /* CLOCK_NEVER while it is confirmed */
    uint64_t *hashes;       /* of each message's offset and key */
    size_t hash_count;
    struct report_origin origin; /* origin.client_id is NULL unless it was read from a report */
    bool is_remote;              /* it belongs to another sidecar, and so is left out of our reports */
};

struct handler_set {
    LIST_ENTRY(handler_set) link;
    struct subscription *sub;
    struct place place;
    struct queue *queue; /* NULL unless it is assigned to this sidecar */
    LIST_HEAD(, handler) handlers;
    struct busy_hash *by_hash;
    struct timer timer;
    struct handler_report report;
};
LIST_HEAD(handler_sets, handler_set);

/* Returns the set for the queue, which is created if there is none. An unused set frees itself on a later
 * turn. */
struct handler_set *handlers_get_set(struct subscription *sub, struct place place);

/* Links a new queue with its set, if there is one; and unlinks it. */
void handlers_attach_queue(struct queue *queue);
void handlers_detach_queue(struct queue *queue);

/* Frees every set and handler, and cancels their reports. */
void handlers_clear(struct subscription *sub);

/* Adds a confirmed handler with no messages. The caller owns it until handler_free() or handler_expire_at().
 */
struct handler *handler_new(struct handler_set *set, uint64_t token, int64_t block_until_ms);
void handler_add_hash(struct handler *handler, uint64_t hash);
/* `key` is the bounded order key, and may be empty. */
void handler_add_message(struct handler *handler, int64_t offset, struct span key);

/* Passes the handler to its set, which frees it at expires_ms. */
void handler_expire_at(struct handler *handler, int64_t expires_ms);

/* The handler has ended. Accepts NULL. */
void handler_free(struct handler *handler);

/* Frees the presumed handler of that token, if the set has one. */
void handlers_forget_presumed(struct handler_set *set, uint64_t token);

/* What a running handler means for a message. */
enum handler_conflict {
    HANDLER_NONE,
    HANDLER_BLOCKS,  /* the message waits in its lane */
    HANDLER_OVERDUE, /* the message is held in the poison topic, so that other keys pass */
};

/* Under order = none, or with an empty key, only a handler of the same offset conflicts. */
enum handler_conflict handlers_find_conflict(const struct queue *queue, int64_t offset, struct span key);

/* How long to allow for a handler that nobody can ask whether it has stopped, and that was given allowed_ms.
 */
static inline int64_t handler_get_presumed_ms(int64_t allowed_ms)
{
    return allowed_ms < HANDLER_MAX_PRESUMED_MS ? allowed_ms : HANDLER_MAX_PRESUMED_MS;
}

#endif
