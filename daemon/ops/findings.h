/* What the person on call should know about a subscription, in sentences that say what to do. */
#ifndef MQS_OPS_FINDINGS_H
#define MQS_OPS_FINDINGS_H

#include "core/report.h"

/* A key is hot from this share of recent messages on, and queues are uneven when the busiest is over this far
 * above the mean. `doctor` goes by the same. */
enum { FINDINGS_HOT_PERCENT = 10, FINDINGS_UNEVEN_PERCENT = 15 };

/* Calls `visit` for each, the most urgent first. `kind` is the name of a wait, or one of stuck_app,
 * hung_handler, commits, needs_person, skipped_offsets, warning, mixed_group, filter, split_keys, keyless,
 * multi_row, uneven and hot_key. */
void findings_list(const struct subscription_report *report, int64_t unix_ms,
                   void (*visit)(void *ctx, const char *kind, const char *text), void *ctx);

#endif
