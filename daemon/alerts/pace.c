#include "alerts/pace.h"

#include <sys/param.h>

enum { GATHER_MS = 250, QUIET_MS = 60000, MAX_RETRY_MS = 60000, MAX_BAN_MS = 3600000 };

int64_t pace_due_ms(const struct pace *pace, int64_t now_ms)
{
    return MAX(pace->next_ms, now_ms + GATHER_MS);
}

void pace_sent(struct pace *pace, struct pace_limits limits, int64_t now_ms)
{
    int64_t gap_ms = now_ms - pace->next_ms >= QUIET_MS ? 0 : pace->gap_ms * 2;
    pace->gap_ms = MIN(MAX(gap_ms, limits.min_gap_ms), limits.max_gap_ms);
    pace->next_ms = now_ms + pace->gap_ms;
    pace->earliest_ms = now_ms + limits.min_gap_ms;
    pace->retry_ms = 0;
}

void pace_failed(struct pace *pace, struct pace_limits limits, int64_t now_ms, int64_t ban_ms)
{
    pace->retry_ms = MIN(MAX(pace->retry_ms * 2, limits.min_gap_ms), MAX_RETRY_MS);
    pace->earliest_ms = now_ms + MIN(MAX(ban_ms, limits.min_gap_ms), MAX_BAN_MS);
    pace->next_ms = MAX(now_ms + pace->retry_ms, pace->earliest_ms);
}
