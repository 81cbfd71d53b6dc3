/* When a webhook may next be called.
 *
 * Every sidecar of a fleet shares one robot's limit, and an outage makes them all talk at once. So the gap
 * between posts starts at the service's own, doubles with each post, and a quiet minute resets it. */
#ifndef MQS_ALERTS_PACE_H
#define MQS_ALERTS_PACE_H

#include <stdint.h>

struct pace_limits {
    int64_t min_gap_ms, max_gap_ms;
};

/* All zeroes is a fresh one. */
struct pace {
    int64_t next_ms;     /* no post before this */
    int64_t earliest_ms; /* nor, even at exit, before this */
    int64_t gap_ms;
    int64_t retry_ms;
};

/* When to post something that turned up at now_ms: late enough for the rest of a burst to join it. */
int64_t pace_due_ms(const struct pace *pace, int64_t now_ms);

void pace_sent(struct pace *pace, struct pace_limits limits, int64_t now_ms);

/* `ban_ms` is how long the service wants to be left alone, or 0. */
void pace_failed(struct pace *pace, struct pace_limits limits, int64_t now_ms, int64_t ban_ms);

#endif
