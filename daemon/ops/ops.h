/* What operators see and do: the admin socket in state_dir, and the read-only HTTP port with metrics, probes
 * and the status page. */
#ifndef MQS_OPS_OPS_H
#define MQS_OPS_OPS_H

#include "base/loop.h"
#include "config/config.h"

struct alerts;
struct engine;
struct live;
struct ops;

/* All of these must outlive the ops. */
struct ops_setup {
    struct loop *loop;
    struct engine *engine;
    const struct config *config; /* the first one: only settings that need a restart are read from it */
    const char *client_id;
    struct live *live;
    struct alerts *alerts;
};

/* Starts to listen. /readyz says yes from the loop's next turn, so the app socket must be open by then. */
struct ops *ops_new(const struct ops_setup *setup, struct error *err);

/* The daemon has begun to shut down: /readyz says no, and all else goes on. */
void ops_stopping(struct ops *ops);

/* Accepts NULL. */
void ops_free(struct ops *ops);

#endif
