/* What the core tells about itself: snapshots for `status` and metrics, and notices for alerts.
 * Everything here is borrowed until the callback returns. Keys, tags and details are users' bytes: escape
 * them. */
#ifndef MQS_CORE_REPORT_H
#define MQS_CORE_REPORT_H

#include "base/histogram.h"
#include "config/config.h"
#include "core/filter_stats.h"
#include "core/ledger.h"

/* Why a queue, or a subscription as a whole, is not moving. The comments are the names. */
enum wait {
    WAIT_NONE,         /* moving: messages are flowing */
    WAIT_IDLE,         /* idle: nothing to deliver */
    WAIT_NO_APP,       /* no_app */
    WAIT_JOINING,      /* joining: the group cannot be joined yet */
    WAIT_NO_LEASE,     /* no_lease */
    WAIT_STARTING,     /* starting: reading its offset and open cases */
    WAIT_QUIET,        /* handler_may_run: a cancelled or abandoned handler may not have ended */
    WAIT_RELEASING,    /* releasing: draining, for a hand-over, a seek or a change of order */
    WAIT_PAUSED,       /* paused */
    WAIT_BROKER,       /* broker: it cannot be read */
    WAIT_POISON_WRITE, /* poison_write: the poison or state topic is missing or failing */
    WAIT_HALTED,       /* halted: until a case closes */
    WAIT_MAX_HELD,     /* max_held */
    WAIT_BREAKER,      /* breaker */
    WAIT_RETRY,        /* retry_delay */
    WAIT_RATE,         /* rate_limit */
    WAIT_SLOTS,        /* no_slot: the apps are busy, stuck or draining */
    WAIT_HANDLER,      /* handler: the app has had the oldest message for over a second */
    WAIT_MEMORY,       /* memory: buffer_memory is full */
    WAIT_COUNT
};
extern const char *const wait_names[WAIT_COUNT];

/* What became of messages, counted by message. */
enum outcome {
    OUTCOME_DELIVERED,   /* delivered */
    OUTCOME_ACKED,       /* acked: on time, replays included */
    OUTCOME_RETRIED,     /* retried */
    OUTCOME_HANDED_BACK, /* handed_back: not started, unavailable, or cancelled through no fault of its own */
    OUTCOME_TIMED_OUT,   /* timed_out */
    OUTCOME_REJECTED,    /* rejected */
    OUTCOME_POISONED,    /* poisoned: stored, for any reason but held */
    OUTCOME_HELD,        /* held */
    OUTCOME_LATE_ACK,    /* late_ack */
    OUTCOME_REPLAYED,    /* replayed: acked on a replay */
    OUTCOME_DROPPED,     /* dropped: by a person, or by case_expiry */
    OUTCOME_DUPLICATE,   /* duplicate: skipped by dedupe_window */
    OUTCOME_COUNT
};
extern const char *const outcome_names[OUTCOME_COUNT];

enum breaker_state { BREAKER_CLOSED, BREAKER_HALF_OPEN, BREAKER_OPEN };
extern const char *const breaker_state_names[3]; /* closed, half-open, open */

struct queue_report {
    const char *topic;
    const char *name;
    enum wait wait;
    const char *detail; /* more on the wait, for people; may be empty */
    int64_t waiting_ms; /* how long it has had work and settled nothing; else 0 */
    bool leased;
    bool is_starting; /* its open cases have not been read yet */
    int64_t lease_epoch;
    int64_t committed;  /* as the broker has confirmed; -1 if not known */
    int64_t end_offset; /* -1 if not known */
    int64_t lag;        /* offsets from the first unfinished one to the end */
    int64_t oldest_ms;  /* the age of the oldest unfinished message, from when it was stored or due; else 0 */
    int64_t commit_age_ms;    /* how long finished work has waited for a confirmed commit; else 0 */
    const char *commit_error; /* NULL unless commits are failing */
    uint64_t received;
    size_t buffered, buffered_bytes, in_flight;
    size_t open_cases, held;
};

struct app_report {
    const char *name;
    int64_t pid;
    size_t slots, in_flight, cancelled;
    bool draining, stalled;
    bool is_stuck; /* every slot has held a cancelled delivery for stuck_timeout */
};

struct case_report {
    const char *queue;
    const struct entry *head;
    size_t held;
    const char *state; /* storing, scheduled, replaying, original_running, behind_other_queue, needs_person or
                          closing */
    int64_t next_replay_ms; /* from now; -1 if none is planned */
};

struct hot_key {
    struct span key;
    double share; /* of recent messages, 0 to 1 */
};

struct subscription_report {
    const struct subscription_config *config;
    enum wait wait; /* WAIT_NO_APP, WAIT_JOINING, WAIT_RELEASING, WAIT_PAUSED, WAIT_IDLE with no share, or
                       WAIT_NONE */
    const char *detail;
    const char *warning; /* NULL, a setting that is not in force, or a lasting fault of the group */
    size_t members, foreign_members; /* with foreign members, hold-key acts as halt */
    int64_t ack_deadline_ms;         /* as now in force */

    enum breaker_state breaker;
    const char *breaker_cause;
    int64_t next_probe_ms; /* from now; -1 unless it is open and will probe */
    uint64_t breaker_openings;

    const uint64_t *outcomes; /* [OUTCOME_COUNT]; these and the other counters only rise */
    const uint64_t *poisoned; /* [REASON_COUNT] */
    uint64_t commit_failures;
    uint64_t skipped_offsets; /* deleted by the broker before they were read */
    const struct histogram *handler_time;
    const struct histogram *delay; /* from stored or due, to acked */
    size_t open_cases, held, needs_person;

    uint64_t keyless;          /* messages in which the key was not found */
    const char *keyless_cause; /* why, for a recent one */
    uint64_t multi_row_count;  /* messages whose key is that of one array element, while others differ */
    uint64_t filtered_count;   /* offsets skipped since the filter last passed a message */
    const struct tag_set *filtered_tags; /* NULL unless the filter has passed nothing for a while */
    uint64_t split_keys;                 /* times that a key came from another queue than before */
    struct span split_key;               /* the last such */
    double unevenness; /* how far the busiest queue here is above the mean, lately; 0.15 is 15% */
    const struct hot_key *hot_keys;
    size_t hot_key_count;

    const struct queue_report *queues; /* by topic and name */
    size_t queue_count;
    const struct app_report *apps;
    size_t app_count;
    const struct case_report *cases; /* only the first few of each queue */
    size_t case_count;
};

struct buffer_report {
    size_t used_bytes, limit_bytes;
};

/* One step in the life of a recent message. */
struct history_event {
    const char *subscription;
    struct span id;
    const char *queue;
    int64_t offset;
    int64_t unix_ms;
    enum outcome outcome; /* never OUTCOME_DELIVERED: each attempt is told by its end */
    uint32_t attempt;
    uint32_t handler_ms;
};

/* Those about one message come once it is stored. The pairs come once for each change. */
enum notice_kind {
    NOTICE_POISONED,
    NOTICE_NEEDS_PERSON,
    NOTICE_COPY_LOST,
    NOTICE_CASE_CLOSED, /* of a poisoned message; detail is the verdict */
    NOTICE_CASE_LEFT,   /* one that needs a person has gone, with its queue, to another owner */
    NOTICE_BREAKER_OPENED,
    NOTICE_BREAKER_CLOSED,
    NOTICE_STALLED, /* has settled nothing for a while, or is over 5 s behind */
    NOTICE_MOVING,
    NOTICE_COMMITS_FAILING,
    NOTICE_COMMITS_WORKING,
    NOTICE_HELD_HIGH, /* at 80% of max_held */
    NOTICE_HELD_NORMAL,
    NOTICE_OFFSETS_SKIPPED, /* the broker deleted messages before they were read */
    NOTICE_SEEK_FAILED,     /* the queue was given up before a seek or an offset reset was committed */
    NOTICE_COUNT
};

struct notice {
    enum notice_kind kind;
    const char *subscription;
    const char *queue; /* NULL if it is about the whole subscription */
    const char *detail;
    /* Of the message, if it is about one. */
    struct span id, key, tag, trace_id;
    enum reason reason;
    size_t held; /* behind the message, or in the whole subscription */
};

#endif
