/* The public names of what report.h counts. */
#include "core/report.h"

const char *const wait_names[WAIT_COUNT] = {
    "moving",      "idle",       "no_app",  "joining",      "no_lease", "starting", "handler_may_run",
    "releasing",   "paused",     "broker",  "poison_write", "halted",   "max_held", "breaker",
    "retry_delay", "rate_limit", "no_slot", "handler",      "memory"};

const char *const outcome_names[OUTCOME_COUNT] = {"delivered", "acked",    "retried",  "handed_back",
                                                  "timed_out", "rejected", "poisoned", "held",
                                                  "late_ack",  "replayed", "dropped",  "duplicate"};

const char *const breaker_state_names[3] = {"closed", "half-open", "open"};
