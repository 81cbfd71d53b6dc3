/* Follows one namespace of an Apollo config service: fetch it, wait on a long poll, and fetch it again. After
 * a failure it backs off and tries the next address. It never gives up. */
#ifndef MQS_LIVE_APOLLO_H
#define MQS_LIVE_APOLLO_H

#include "base/loop.h"
#include "config/config.h"

#include <jansson.h>

struct apollo;

/* Starts once the loop turns. `config` must outlive it. on_release borrows all of the namespace's keys and
 * values. */
struct apollo *apollo_new(struct loop *loop, const struct apollo_config *config,
                          void (*on_release)(void *ctx, json_t *values), void *ctx);

/* Accepts NULL. */
void apollo_free(struct apollo *apollo);

/* connecting, connected or unreachable. */
const char *apollo_state(const struct apollo *apollo);

/* Why it has no current release; else NULL. */
const char *apollo_error(const struct apollo *apollo);

#endif
