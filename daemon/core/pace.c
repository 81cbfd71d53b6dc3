#include "core/pace.h"

#include <math.h>

void pace_init(struct pace *pace, struct clock *clock, void (*on_refilled)(void *ctx), void *ctx)
{
    *pace = (struct pace){0};
    timer_init(&pace->refilled, clock, on_refilled, ctx);
}

size_t pace_measure(struct pace *pace, int64_t per_second, size_t wanted)
{
    int64_t now_ms = clock_now_ms(pace->refilled.clock);
    double per_ms = (double)per_second / 1000;
    pace->tokens = fmin(1 + per_ms * 50, pace->tokens + per_ms * (double)(now_ms - pace->filled_ms));
    pace->filled_ms = now_ms;
    if (pace->tokens < 1) {
        timer_by(&pace->refilled, now_ms + (int64_t)ceil((1 - pace->tokens) / per_ms));
        return 0;
    }
    return pace->tokens < (double)wanted ? (size_t)pace->tokens : wanted;
}
