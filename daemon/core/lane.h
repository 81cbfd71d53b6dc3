/* Items, and the lanes in which they wait their turn. A lane has at most one live delivery.
 * With order = queue a queue has one lane, with key one for each key that has work, and with none one for
 * each batch. A lane exists only while it has items. */
#ifndef MQS_CORE_LANE_H
#define MQS_CORE_LANE_H

#include "base/clock.h"
#include "base/hash.h"
#include "core/payload.h"
#include "core/report.h"

struct delivery;
struct queue;

/* A message that is not finished: one from the source queue, or an entry on its way back. */
struct item {
    TAILQ_ENTRY(item) in_window;
    TAILQ_ENTRY(item) in_line; /* in its lane, or waiting for its key's case */
    struct lane *lane;
    struct payload *payload;   /* NULL while the body is left on the broker */
    struct entry *entry;       /* what it replays, or what it is being stored as */
    struct delivery *delivery; /* its last one, while an answer to that can still count */
    char *detail;              /* of `strike` */
    int64_t offset;
    int64_t stored_unix_ms;
    uint32_t attempts;
    uint32_t failures;
    uint8_t crashes;
    uint8_t strike; /* the enum reason that the breaker parked it for, or 0 */
    bool replay : 1;
    bool alone : 1;   /* never goes in a batch */
    bool suspect : 1; /* goes only to an app that has nothing else open */
    bool stale : 1;   /* a replay that began before the last command for its entry */
    bool acked : 1;   /* late, while it waited for its key's case */
    bool doomed : 1;  /* to be poisoned for `strike` */
};
TAILQ_HEAD(item_list, item);

enum lane_state {
    LANE_IDLE, /* only in passing, until lane_review() */
    LANE_READY,
    LANE_SUSPECT,
    LANE_PARKED,  /* by the breaker */
    LANE_GATED,   /* until its queue can deliver again */
    LANE_BLOCKED, /* its first item waits for a running handler, or for a case on another queue */
    LANE_LOADING, /* until its first item has a body */
    LANE_SLEEPING,
    LANE_LIVE,
    LANE_STORING, /* until its first item is in the poison topic */
};

struct lane {
    struct queue *queue;
    struct item_list items; /* by offset */
    struct item *replay;
    enum lane_state state;
    bool replayed_last;
    uint32_t key_size; /* above 0 while it is in the queue's table */
    TAILQ_ENTRY(lane) link;
    struct timer sleep;
    UT_hash_handle hh;
    char key[];
};
TAILQ_HEAD(lane_list, lane);

/* One queue's lanes. */
struct lanes {
    enum order order;
    struct lane *by_key;
    struct lane *common; /* the only lane, the one for messages with no key, or the batch being filled */
    size_t common_count;
    struct lane_list gated, blocked, loading;
    enum wait gate_reason;
};

void lanes_init(struct lanes *lanes, enum order order);

/* Gives the gated and blocked lanes another try. */
void lanes_wake(struct queue *queue);

/* The lane for a new item with this key. Add the item before anything else happens. */
struct lane *lane_for(struct queue *queue, struct span key);
void lane_append(struct lane *lane, struct item *item);

/* Puts items with this key, in order of offset, back where they belong. Empties the list. */
void lanes_take_back(struct queue *queue, struct span key, struct item_list *items);

/* Takes an item out. Follow with lane_review(). */
void lane_remove(struct item *item);

/* What goes next. A replay and the source take turns. */
static inline struct item *lane_front(const struct lane *lane)
{
    struct item *first = TAILQ_FIRST(&lane->items);
    return lane->replay && (!first || !lane->replayed_last) ? lane->replay : first;
}

void lane_set_state(struct lane *lane, enum lane_state state);
/* For a retry's delay. */
void lane_sleep(struct lane *lane, int64_t delay_ms);

/* After a change: frees the lane if it is empty, and else makes it ready unless it is asleep, live or
 * storing. */
void lane_review(struct lane *lane);

/* The same, for a lane whose sleep, delivery or storing is over. */
void lane_resume(struct lane *lane);

#endif
