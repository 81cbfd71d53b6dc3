/* ack_deadline = auto: three times the handler's 99th percentile over the last one to two minutes, kept
 * between floor and ceiling. It is the ceiling until enough has been seen. A delivery that timed out counts
 * as having taken its whole deadline, so a handler that slows down raises it. */
#ifndef MQS_CORE_DEADLINE_H
#define MQS_CORE_DEADLINE_H

#include "base/histogram.h"
#include "config/config.h"

struct deadline {
    int64_t ms;
    struct histogram older, newer; /* the handler's totals at two earlier times */
    int64_t newer_ms;
};

/* The most that any sidecar with these settings gives a delivery. */
static inline int64_t deadline_ceiling_ms(const struct subscription_config *config)
{
    return config->ack_deadline_ms ? config->ack_deadline_ms : config->ack_deadline_max_ms;
}

/* Sets deadline->ms from the settings, and for auto from the handler's times so far. */
void deadline_update(struct deadline *deadline, const struct subscription_config *config,
                     const struct histogram *handler_time, int64_t now_ms);

#endif
