/* What the checker remembers (checker.c), and the rules that judge each event against it (rules*.c). */
#ifndef MQS_SIM_HISTORY_H
#define MQS_SIM_HISTORY_H

#include "base/hash.h"
#include "core/app.h"
#include "sim/checker.h"

/* What a delivery's handler really does, and which sidecar can know that. */
struct handler_history {
    enum { RUN_PENDING, RUN_STARTED, RUN_ENDED } state;
    bool will_report;       /* its app reports it on the next connection */
    int64_t connection;     /* on which it was delivered or last reported; 0 once that has ended */
    int64_t sidecar;        /* of that connection */
    int64_t grace_until_ms; /* with no connection, it must be presumed to run until then */
    int64_t
        reported_ms;    /* since when that sidecar has had to tell others of it; INT64_MAX while it is live */
    int64_t visible_ms; /* since when other sidecars have had to wait for it */
    /* Earlier deliveries whose handlers had to end before this one was sent, and had not. */
    const struct delivery **conflicts;
    size_t conflict_count;
};

struct delivery {
    struct delivery_name {
        int64_t app, token;
    } name;
    struct event event; /* of its first message, with the deadline kept up to date */
    int64_t *offsets;
    size_t count;
    struct event answer;
    bool read, answers_cancelled, answered, heard, cancelled, hung_up;
    bool timed_out; /* cancelled at its deadline, once the app had read it */
    bool listed;
    struct handler_history handler;
    TAILQ_ENTRY(delivery) link;
    UT_hash_handle hh;
};

/* One key, on all queues. */
struct key_history {
    int64_t key;
    int64_t queue;    /* of its first message */
    bool may_be_held; /* it has had a case that holds it or a handler that outlived its delivery, or has moved
                       */
    bool had_cancelled_handler;
    UT_hash_handle hh;
};

/* A message's entry, as the state topic records it. */
struct entry_history {
    bool is_open;
    int64_t opened_ms, opened_epoch, key_setting, source, owner;
    bool is_dropped, is_reopened;
    int64_t dropped_epoch; /* owners of a later epoch know of the drop */
    int64_t dropped_owner; /* and so does this sidecar, which has recorded it; or 0 */
};

/* The story of one message. */
struct story {
    int64_t key;
    int64_t previous; /* the offset of the last message before it with its key, or -1 */
    enum nature nature;
    bool acked;
    bool optional; /* dropped, skipped or filtered out: it need not be delivered */
    bool copied;
    struct delivery *last;
    struct delivery *settled_by; /* `last`, if the sidecar has heard its ack */
    int64_t settled_ms;
    bool acked_late;
    int64_t tried_ms; /* the earliest that it can have been poisoned for its own sake; -1 until then */
    int64_t failures, rejections, timeouts, crashes;
    struct key_history *key_history; /* NULL if it has no key and cannot be given a shared one */
    int64_t produced_ms;
    int64_t resized_ms; /* the last change of queue count before it was produced, or -1 */
    bool had_cancelled_handler;
    struct entry_history entry;
};

struct key_tail {
    int64_t key, offset;
    UT_hash_handle hh;
};

struct queue_history {
    struct story *stories;
    size_t count;
    struct key_tail *tails;
    /* All below these are, in turn: finished; finished or copied; finished, copied or perhaps held. */
    int64_t finished, settled, passed;
    int64_t committed;
    int64_t epoch;
    int64_t active_ms; /* when it last moved, gave a reason, or had nothing to do */
    int64_t reported_ms;
    size_t open_entry_count;
    int64_t created_ms; /* when a change of queue count first added it; else 0 */
    bool is_removed;
    TAILQ_HEAD(, delivery) open;
};

enum { HISTORY_MAX_QUEUES = 64 };
/* Order across queues compares the broker's store times with sidecars' clocks, and tolerates this much skew.
 */
enum { HISTORY_MAX_SKEW_MS = 30000 };

struct sidecar_history {
    int64_t lease_from[HISTORY_MAX_QUEUES], lease_until[HISTORY_MAX_QUEUES];
    int64_t frozen_until, reordered_ms;
    int64_t impaired_from_ms, impaired_until_ms; /* its last series of faults, with the recovery from them */
    int64_t healthy_ms;                          /* its last ack on time */
    int64_t strikes;                             /* since then */
};

struct checker {
    FILE *out;
    unsigned broken, breaches[RULE_COUNT];
    struct event settings;
    struct queue_history queues[HISTORY_MAX_QUEUES];
    size_t queue_count;
    struct sidecar_history *sidecars;
    size_t sidecar_count;
    struct delivery *deliveries;
    struct key_history *keys;
    int64_t unclean_until, rewinding_until;
    int64_t resized_ms;       /* -1 if the queue count has never changed */
    int64_t resized_count;    /* the queue count since then */
    uint64_t observed_counts; /* a bit for each earlier queue count that an owner has worked under */
    int64_t detectable_ms;    /* of the first change away from one of those */
    bool is_count_observed;   /* the same for the present one */
    int64_t max_skew_ms;      /* between any two wall clocks */
    bool has_stepped;
    bool may_probe; /* a breaker may have been half-open, and a probe gets one attempt */
};

static inline bool story_is_finished(const struct story *story)
{
    return story->acked || story->optional;
}

struct sidecar_history *history_sidecar(struct checker *checker, int64_t number);
/* Moves the queue's three marks as far as they go. */
void history_advance(struct queue_history *queue);
__attribute__((format(printf, 4, 5))) void history_breach(struct checker *checker, enum rule rule,
                                                          const struct event *event, const char *format, ...);

bool history_delivery_has_offset(const struct delivery *delivery, int64_t offset);
bool history_may_have_expired(const struct checker *checker, const struct story *story, int64_t ms);

/* running.c: follows handlers, and applies RULE_RUNNING. */
void running_on_deliver(struct checker *checker, const struct event *event, struct delivery *delivery);
/* For EVENT_READ, EVENT_CANCEL, EVENT_REPORT, EVENT_ANSWER, EVENT_EXIT and EVENT_HANG_UP. */
void running_on_event(struct checker *checker, const struct event *event, struct delivery *delivery);
void running_on_impair(struct checker *checker, const struct event *event);

/* entries.c: follows the state topic's entries, and applies RULE_MOVED_KEY, RULE_SETTINGS and RULE_DROPPED.
 */
void entries_on_deliver(struct checker *checker, const struct event *event);
/* For EVENT_OPEN and EVENT_CLOSE. */
void entries_on_record(struct checker *checker, const struct event *event);
void entries_on_forget(struct checker *checker, const struct event *event);
void entries_on_resize(struct checker *checker, const struct event *event);

/* rules.c. Each runs before the event is remembered, but `delivery` already lists the event's message. */
void rules_on_deliver(struct checker *checker, const struct event *event, const struct delivery *delivery);
void rules_on_open_delivery(struct checker *checker, const struct event *event,
                            const struct delivery *delivery);
void rules_on_copy(struct checker *checker, const struct event *event);
void rules_on_expire(struct checker *checker, const struct event *event);
void rules_on_commit(struct checker *checker, const struct event *event);
void rules_on_write(struct checker *checker, const struct event *event);
void rules_on_memory(struct checker *checker, const struct event *event);
void rules_on_status(struct checker *checker, const struct event *event);
void rules_on_end(struct checker *checker, const struct event *event);

#endif
