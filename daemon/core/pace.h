/* A rate limit: a token bucket that holds a twentieth of a second's worth, and at least one. */
#ifndef MQS_CORE_PACE_H
#define MQS_CORE_PACE_H

#include "base/clock.h"

struct pace {
    double tokens;
    int64_t filled_ms;
    struct timer refilled;
};

/* on_refilled is called when there is a token again after pace_allows() returned 0. */
void pace_init(struct pace *pace, struct clock *clock, void (*on_refilled)(void *ctx), void *ctx);

size_t pace_measure(struct pace *pace, int64_t per_second, size_t wanted);

/* How many of `wanted` may go now. A rate of 0 is no limit. */
static inline size_t pace_allows(struct pace *pace, int64_t per_second, size_t wanted)
{
    return per_second ? pace_measure(pace, per_second, wanted) : wanted;
}

static inline void pace_spend(struct pace *pace, int64_t per_second, size_t count)
{
    if (per_second)
        pace->tokens -= (double)count;
}

#endif
