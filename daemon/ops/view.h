/* The running daemon, as status, metrics and the admin socket see it. */
#ifndef MQS_OPS_VIEW_H
#define MQS_OPS_VIEW_H

#include "ops/ops.h"

struct view {
    struct ops_setup daemon;
    int64_t started_ms;
    const char *http; /* where it listens; NULL if that is off */
};

#endif
