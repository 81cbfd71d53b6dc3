/* Counts the rounds of a repeated look-up, so that a caller can wait for one that began after it asked. */
#ifndef MQS_CORE_ROUNDS_H
#define MQS_CORE_ROUNDS_H

#include <stdint.h>

/* All zeroes is ready for use. One round runs at a time. */
struct rounds {
    uint64_t requested, started, finished;
};

/* Returns the number to pass to rounds_has_finished(). It is never 0. */
static inline uint64_t rounds_request(struct rounds *rounds)
{
    return rounds->requested = rounds->started + 1;
}

static inline bool rounds_has_finished(const struct rounds *rounds, uint64_t round)
{
    return round && rounds->finished >= round;
}

static inline bool rounds_is_running(const struct rounds *rounds)
{
    return rounds->started > rounds->finished;
}

/* Starts a round if none is running, and one is requested or `is_due`. Returns whether it did. */
static inline bool rounds_try_start(struct rounds *rounds, bool is_due)
{
    if (rounds_is_running(rounds) || (!is_due && rounds->requested <= rounds->started))
        return false;
    rounds->started++;
    return true;
}

#endif
