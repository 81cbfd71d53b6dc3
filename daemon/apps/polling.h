/* Whether to look for an app's next answer without sleeping.
 *
 * With few lanes, a backlog drains at the pace of one round trip, and most of a round trip is the kernel
 * waking us. Polling pays only while each answer frees the next delivery and comes back within microseconds,
 * and only with a core to spare. When a poll is wasted, the next tries come ever further apart. */
#ifndef MQS_APPS_POLLING_H
#define MQS_APPS_POLLING_H

#include <stdbool.h>
#include <stdint.h>

struct polling {
    bool allowed;
    int64_t until_us; /* of the poll under way, or 0 */
    uint32_t misses;  /* lately */
    uint32_t skips;   /* chances to let pass before the next try */
};

/* Deliveries have just followed answers. Returns until when to poll, or 0. */
int64_t polling_start(struct polling *polling, int64_t now_us);

/* An answer has come. */
void polling_stop(struct polling *polling, int64_t now_us);

#endif
