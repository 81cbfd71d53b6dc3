#include "base/clock.h"

#include <time.h>

/* Added to the time since boot, so that "an hour ago" is never negative. */
#define ORIGIN_US (INT64_C(1000000) * 86400 * 366)

static int compare_timers(const struct timer *a, const struct timer *b)
{
    if (a->at_ms != b->at_ms)
        return a->at_ms < b->at_ms ? -1 : 1;
    return (a->serial > b->serial) - (a->serial < b->serial);
}

RB_GENERATE_INTERNAL(timer_tree, timer, node, compare_timers, __attribute__((unused)) static) // NOLINT

void clock_init(struct clock *clock, int64_t now_ms, int64_t unix_ms)
{
    *clock = (struct clock){.now_us = now_ms * 1000, .unix_offset_ms = unix_ms - now_ms};
    TAILQ_INIT(&clock->tasks);
}

static int64_t read_us(clockid_t id)
{
    struct timespec time;
    clock_gettime(id, &time);
    return (int64_t)time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

int64_t clock_system_unix_ms(void)
{
    return read_us(CLOCK_REALTIME) / 1000;
}

void clock_read_system(struct clock *clock)
{
    int64_t before_ms = clock->now_us / 1000;
    /* BOOTTIME runs on while the machine is suspended, as the broker's locks do. */
    clock->now_us = ORIGIN_US + read_us(CLOCK_BOOTTIME);
    if (clock->now_us / 1000 != before_ms)
        clock->unix_offset_ms = clock_system_unix_ms() - clock->now_us / 1000;
    clock->stale = false;
}

void clock_run(struct clock *clock)
{
    for (;;) {
        struct timer *timer = RB_MIN(timer_tree, &clock->timers);
        struct task *task = TAILQ_FIRST(&clock->tasks);
        if (timer && timer->at_ms <= clock_now_ms(clock)) {
            timer_stop(timer);
            timer->on_fire(timer->ctx);
        } else if (task) {
            task_stop(task);
            task->on_run(task->ctx);
        } else {
            return;
        }
    }
}

int64_t clock_next_ms(struct clock *clock)
{
    if (!TAILQ_EMPTY(&clock->tasks))
        return clock_now_ms(clock);
    const struct timer *timer = RB_MIN(timer_tree, &clock->timers);
    return timer ? timer->at_ms : CLOCK_NEVER;
}

void clock_advance(struct clock *clock, int64_t ms)
{
    int64_t end_ms = clock_now_ms(clock) + ms;
    clock_run(clock);
    while (clock_now_ms(clock) < end_ms) {
        int64_t next_ms = clock_next_ms(clock);
        clock->now_us = (next_ms < end_ms ? next_ms : end_ms) * 1000;
        clock_run(clock);
    }
}

void timer_init(struct timer *timer, struct clock *clock, void (*on_fire)(void *ctx), void *ctx)
{
    *timer = (struct timer){.clock = clock, .on_fire = on_fire, .ctx = ctx};
}

void timer_at(struct timer *timer, int64_t at_ms)
{
    timer_stop(timer);
    timer->at_ms = at_ms;
    timer->serial = ++timer->clock->serial;
    RB_INSERT(timer_tree, &timer->clock->timers, timer);
}

void timer_after(struct timer *timer, int64_t delay_ms)
{
    timer_at(timer, clock_now_ms(timer->clock) + delay_ms);
}

void timer_by(struct timer *timer, int64_t at_ms)
{
    if (!timer_is_set(timer) || at_ms < timer->at_ms)
        timer_at(timer, at_ms);
}

void timer_stop(struct timer *timer)
{
    if (timer_is_set(timer))
        RB_REMOVE(timer_tree, &timer->clock->timers, timer);
    timer->serial = 0;
}

void task_init(struct task *task, struct clock *clock, void (*on_run)(void *ctx), void *ctx)
{
    *task = (struct task){.clock = clock, .on_run = on_run, .ctx = ctx};
}

void task_stop(struct task *task)
{
    if (task->queued)
        TAILQ_REMOVE(&task->clock->tasks, task, link);
    task->queued = false;
}
