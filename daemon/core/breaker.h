/* Tells an outage from bad messages, for one subscription. Only the rule is here; outage.h acts on it.
 *
 * A strike is a message about to be poisoned for its deadline, spent retries or crashes. Closed, the first
 * few strikes since the last on-time ack are poisoned; the next is parked, and the breaker goes half-open
 * with a quota of 0. Half-open, a failed probe is poisoned while quota remains, and otherwise parked, which
 * opens it. After each open time the quota is 1, 2, 4, 8, 8, ..., so a run of bad messages drains, slowly. An
 * on-time ack closes it. */
#ifndef MQS_CORE_BREAKER_H
#define MQS_CORE_BREAKER_H

#include "core/report.h"

enum { BREAKER_BUCKETS = 10 };

struct breaker_bucket {
    uint64_t deliveries;
    uint64_t bad;        /* failed or slow */
    uint64_t strikes;    /* since the last on-time ack */
    uint64_t background; /* strikes that an ack followed without the breaker opening */
};

struct breaker {
    enum breaker_state state;
    bool opened; /* in this episode */
    bool by_hand;
    uint32_t episode; /* rises whenever an ack ends a run of strikes; never 0 */
    uint32_t quota, next_quota;
    uint64_t strikes;
    uint64_t openings;
    int64_t since_ms; /* in this state */
    char cause[256];
    struct breaker_bucket buckets[BREAKER_BUCKETS];
    size_t bucket;
    int64_t bucket_ms;
    double rate; /* deliveries a second, lately */
    uint64_t unrated;
    int64_t rated_ms;
};

void breaker_init(struct breaker *breaker, int64_t now_ms);

/* A delivery has ended. */
static inline void breaker_count(struct breaker *breaker, bool bad)
{
    breaker->buckets[breaker->bucket].deliveries++;
    breaker->buckets[breaker->bucket].bad += bad;
    breaker->unrated++;
}

/* True if the message is to be poisoned, false if parked. `probe`: it was delivered while half-open. */
bool breaker_strike(struct breaker *breaker, const struct subscription_config *config, bool probe,
                    const char *cause, int64_t now_ms);

void breaker_open(struct breaker *breaker, const char *cause, int64_t now_ms);

/* Whether this on-time ack closes it. Once it has opened, an ack for work from before then proves nothing. */
static inline bool breaker_ack_closes(const struct breaker *breaker, bool probe)
{
    if (breaker->state == BREAKER_CLOSED)
        return breaker->strikes > 0;
    return breaker->state == BREAKER_HALF_OPEN && (probe || !breaker->opened);
}

/* Ends the episode. */
void breaker_close(struct breaker *breaker, int64_t now_ms);

/* Slides the window, applies breaker_ratio, and ends the open time. */
void breaker_tick(struct breaker *breaker, const struct subscription_config *config, int64_t now_ms);

#endif
