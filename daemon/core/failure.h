/* What follows when a delivery ends without an ack: another attempt, a split, a strike, or the poison topic.
 */
#ifndef MQS_CORE_FAILURE_H
#define MQS_CORE_FAILURE_H

#include "core/delivery.h"

struct failure {
    enum reason reason; /* deadline, rejected, retries (for one failed attempt) or crash */
    struct span detail;
    uint32_t delay_ms;
    size_t first;  /* the items before this one have been acked */
    bool is_known; /* the item at `first` is the one that failed */
};

/* The delay that an app asks for, up to an hour. */
static inline int64_t failure_capped_delay_ms(uint32_t asked_ms)
{
    const uint32_t hour_ms = 3600 * 1000;
    return asked_ms < hour_ms ? asked_ms : hour_ms;
}

/* For a delivery that is no longer live. Reviews the lane. */
void failure_handle(struct lane *lane, const struct delivery *delivery, const struct failure *failure);

/* The items from `first` on stay in their lane, at no cost to them. Follow with failure_review(). */
void failure_hand_back(struct queue *queue, const struct delivery *delivery, size_t first, bool started);

/* lane_review(), after closing a replay whose entry was decided while it was live. */
void failure_review(struct lane *lane);

/* Counts one message's attempt, and passes it to the broker's message trace. */
void attempt_record(struct queue *queue, const struct delivery *delivery, const struct item *item,
                    enum outcome outcome);

#endif
