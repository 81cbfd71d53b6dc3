/* When the heads of one queue's cases come back, and what follows when they do. A replay goes through its
 * key's lane. */
#ifndef MQS_CORE_REPLAY_H
#define MQS_CORE_REPLAY_H

#include "core/cases.h"

struct subscription;

RB_HEAD(case_tree, poison_case);

struct replays {
    struct case_tree later; /* by time */
    struct case_tree due;   /* by priority, then offset */
    struct item_list items; /* those under way */
    bool in_line;
    TAILQ_ENTRY(queue) link; /* among the subscription's queues that have a case due */
};

void replays_init(struct replays *replays);

/* Withdraws every replay. None may be live. */
void replays_withdraw_all(struct queue *queue);
void replays_clear(struct queue *queue);

/* Decides when the case is next replayed or looked at. */
void replay_plan(struct queue *queue, struct poison_case *held);
void replay_unplan(struct queue *queue, struct poison_case *held);

/* In how long the head is replayed by itself: 0 for now, -1 for never. */
int64_t replay_due_in_ms(struct queue *queue, const struct poison_case *held);

/* Looks at the cases whose time has come. */
void replays_tick(struct queue *queue, int64_t now_ms);

/* Puts due cases into lanes, within the subscription's concurrency and rate. */
void replays_start(struct subscription *sub);

/* The lane's replay has failed after this long. If other work waited, scheduled replays rest as long. */
void replays_rest(const struct lane *lane, int64_t spent_ms);

/* Takes the case's replay out of its lane, and reviews the lane. Follow with cases_review(). */
void replay_withdraw(struct queue *queue, struct poison_case *held);

/* These end a replay whose delivery is over, and free the item. Follow with lane_review(). */
void replay_succeeded(struct queue *queue, struct item *item, enum verdict verdict);
void replay_failed(struct queue *queue, struct item *item, enum reason reason, struct span detail,
                   bool counts);

#endif
