/* The last ten minutes of each subscription in steps of five seconds, so that the status page has a past to
 * show when someone opens it during an incident. */
#ifndef MQS_OPS_TIMELINE_H
#define MQS_OPS_TIMELINE_H

#include "base/clock.h"

struct engine;
struct evbuffer;
struct timeline;

struct timeline *timeline_new(struct clock *clock, struct engine *engine);
/* Accepts NULL. */
void timeline_free(struct timeline *timeline);

/* {step_ms, bounds_us, subscriptions: [{name, steps: [{ago_ms, ms, acked, failed, breaker, handler_time}]}]}
 * Steps come oldest first, and the last is still running. `ago_ms` is when one began, `breaker` is the worst
 * state in it, and `handler_time` has a count for each bound and one for above them, less the zeroes at its
 * end. */
void timeline_write(struct timeline *timeline, struct evbuffer *out);

#endif
