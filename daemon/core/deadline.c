#include "core/deadline.h"

enum { PERIOD_MS = 60000, MIN_SAMPLES = 50, HEADROOM = 3 };

void deadline_update(struct deadline *deadline, const struct subscription_config *config,
                     const struct histogram *handler_time, int64_t now_ms)
{
    if (now_ms - deadline->newer_ms >= PERIOD_MS &&
        handler_time->count - deadline->newer.count >= MIN_SAMPLES) {
        deadline->older = deadline->newer;
        deadline->newer = *handler_time;
        deadline->newer_ms = now_ms;
    }
    deadline->ms = deadline_ceiling_ms(config);
    struct histogram recent = {.count = handler_time->count - deadline->older.count};
    if (config->ack_deadline_ms || recent.count < MIN_SAMPLES)
        return;
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        recent.buckets[i] = handler_time->buckets[i] - deadline->older.buckets[i];
    int64_t ms = histogram_quantile_us(&recent, 0.99) / 1000 * HEADROOM;
    if (ms < config->ack_deadline_max_ms)
        deadline->ms = ms > config->ack_deadline_min_ms ? ms : config->ack_deadline_min_ms;
}
