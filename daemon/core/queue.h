/* One queue that is this sidecar's share, from its assignment to its release.
 *
 *     starting   follows the state queue; with the lease, takes it over and finds the group's offset
 *     running    delivers, while queue_gate() allows
 *     sealed     has drained; commits, and writes its release
 *     done       can be unlocked
 *
 * Whatever is due is found by looking at the state, in one step function that every event asks for. */
#ifndef MQS_CORE_QUEUE_H
#define MQS_CORE_QUEUE_H

#include "base/log.h"
#include "core/case_recovery.h"
#include "core/commit.h"
#include "core/copier.h"
#include "core/dedupe.h"
#include "core/history.h"
#include "core/intake.h"
#include "core/key_setting.h"
#include "core/layout.h"
#include "core/loader.h"
#include "core/replay.h"
#include "core/trouble.h"
#include "core/watch.h"

enum phase { PHASE_STARTING, PHASE_RUNNING, PHASE_SEALED, PHASE_DONE };

struct queue {
    struct subscription *sub;
    struct clock *clock;
    struct broker *broker;
    struct budget *budget;
    struct place place;
    char *scope;
    const struct label *label;
    uint64_t name_hash;
    bool is_source;  /* not the retry topic's */
    bool is_removed; /* the topic no longer has it, so it only serves its open cases */
    RB_ENTRY(queue) node;

    enum phase phase;
    struct task step;
    size_t live; /* deliveries */
    bool voided; /* what is known of it no longer holds, and it starts again on the next step */
    bool paused;
    bool lanes_may_move; /* an entry has closed, so gated lanes are worth another try */

    int64_t lease_until_ms;
    struct timer lease_timer;
    enum { LEASE_UNBROKEN, LEASE_BROKEN, LEASE_CHECKING } continuity;
    char *refusal;
    int64_t evict_ms;
    int64_t quiet_until_ms;       /* nothing is delivered before this */
    struct handler_set *handlers; /* NULL while no cancelled handler is known */

    bool releasing;
    bool revoked; /* it is no longer our share */
    int64_t cancel_at_ms, release_by_ms;
    int64_t release_deadline_ms; /* what was asked for; release_by_ms may be earlier */
    bool seeking;
    struct position seek;

    struct request lookup; /* of an offset */
    int64_t lookup_retry_ms;
    char *lookup_trouble;
    enum { OFFSET_UNASKED, OFFSET_NONE, OFFSET_KNOWN } offset_state;

    uint64_t layout_round, check_round; /* that must finish before it starts; 0 until it has the lease */
    int64_t other_owner_unix_ms; /* when it started: the last write by an owner under another poison topic */
    struct layout_watermark watermark;
    struct key_setting key_setting;
    struct case_recovery recovery;

    struct window window;
    struct lanes lanes;
    struct intake intake;
    struct loader loader;
    struct committer committer;
    struct journal journal;
    struct copier copier;
    struct cases cases;
    struct replays replays;
    struct dedupe dedupe;
    struct watch watch;
};

#define QUEUE_FIELDS(of) \
    log_str("subscription", (of)->label->subscription), log_str("queue", (of)->label->queue)

struct queue *queue_new(struct subscription *sub, struct place place);

/* Cancels its live deliveries; with no reason, without telling the apps. */
void queue_free(struct queue *queue, const char *reason);

void queue_tick(struct queue *queue, int64_t now_ms);

/* Why nothing may be delivered from it now, or WAIT_NONE. */
enum wait queue_gate(const struct queue *queue);

bool queue_is_draining(const struct queue *queue);

/* Drains, commits and is done, by this time at the latest. */
void queue_release(struct queue *queue, int64_t by_ms);

/* Releases the queue if the topic has lost or regained it since it started. */
void queue_check_removal(struct queue *queue);

/* Drains, and goes on from there. */
void queue_seek(struct queue *queue, struct position position);

/* Another owner has been or is at work on it. Safe inside any callback. */
void queue_void(struct queue *queue, const char *why);

/* lease.c */

static inline bool queue_has_lease(const struct queue *queue)
{
    return clock_now_ms(queue->clock) < queue->lease_until_ms;
}

void queue_lease_init(struct queue *queue);
void queue_leased(struct queue *queue, int64_t until_ms);
void queue_refused(struct queue *queue, bool taken, const char *why);

/* The lease is over: cancels what is live. */
void queue_lapse(struct queue *queue);

/* Once a broken lease is back, finds out whether there was another owner in between. */
void queue_check_continuity(struct queue *queue, int64_t now_ms);

/* offsets.c: each starts a look-up if none is pending, and steps the queue when it is done. */

/* Finds where the group stands, or where a new group starts. */
void queue_find_start(struct queue *queue, int64_t now_ms);

/* Turns queue->seek into an offset. */
void queue_find_seek(struct queue *queue, int64_t now_ms);

/* Sets LEASE_UNBROKEN if the group's offset has not moved past ours, and else voids the queue. */
void queue_check_commit(struct queue *queue, int64_t now_ms);

#endif
