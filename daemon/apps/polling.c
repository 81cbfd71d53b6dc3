#include "apps/polling.h"

enum { POLL_US = 40, MISS_WEIGHT = 4, TOLERATED = 16, MAX_SKIP_SHIFT = 10 };

int64_t polling_start(struct polling *polling, int64_t now_us)
{
    if (!polling->allowed || polling->skips) {
        polling->skips -= polling->skips > 0;
        return 0;
    }
    polling->until_us = now_us + POLL_US;
    return polling->until_us;
}

void polling_stop(struct polling *polling, int64_t now_us)
{
    if (!polling->until_us)
        return;
    if (now_us <= polling->until_us) {
        polling->misses /= 2;
    } else {
        if (polling->misses < TOLERATED + MISS_WEIGHT * MAX_SKIP_SHIFT)
            polling->misses += MISS_WEIGHT;
        if (polling->misses > TOLERATED)
            polling->skips = 1U << (polling->misses - TOLERATED) / MISS_WEIGHT;
    }
    polling->until_us = 0;
}
