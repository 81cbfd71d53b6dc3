/* Time, timers and end-of-turn tasks, with no I/O: the event loop drives one from the system's clocks, and
 * tests drive one by hand.
 *
 * Time is read only a few times a turn. It is monotonic, and starts well above 0, so 0 can mean "never". */
#ifndef MQS_BASE_CLOCK_H
#define MQS_BASE_CLOCK_H

#include <bsd/sys/queue.h>
#include <bsd/sys/tree.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CLOCK_NEVER INT64_MAX

struct clock;

/* Embed one in its owner. A timer fires once; its callback may set, stop or free any timer. */
struct timer {
    struct clock *clock;
    void (*on_fire)(void *ctx);
    void *ctx;
    int64_t at_ms;
    uint64_t serial; /* 0 while stopped; timers due together fire in the order they were set */
    RB_ENTRY(timer) node;
};

/* Work put off to the end of this turn, and done once however often it is asked for. Cheap enough to ask for
 * per message. */
struct task {
    struct clock *clock;
    void (*on_run)(void *ctx);
    void *ctx;
    bool queued;
    TAILQ_ENTRY(task) link;
};

struct clock {
    int64_t now_us;
    int64_t unix_offset_ms; /* wall clock less monotonic clock */
    bool stale;             /* set by the loop after it has slept: read the system's clocks on next use */
    uint64_t serial;
    RB_HEAD(timer_tree, timer) timers;
    TAILQ_HEAD(, task) tasks;
};

/* A clock that stands at the given times until clock_advance(). */
void clock_init(struct clock *clock, int64_t now_ms, int64_t unix_ms);
void clock_read_system(struct clock *clock);
int64_t clock_system_unix_ms(void);

static inline int64_t clock_now_us(struct clock *clock)
{
    if (clock->stale)
        clock_read_system(clock);
    return clock->now_us;
}

static inline int64_t clock_now_ms(struct clock *clock)
{
    return clock_now_us(clock) / 1000;
}

/* The wall clock, for records and for people. It can step, so never time a lease or a deadline by it. */
static inline int64_t clock_unix_ms(struct clock *clock)
{
    return clock_now_ms(clock) + clock->unix_offset_ms;
}

/* Ends a turn: fires the timers that are due and runs tasks, until neither is left. */
void clock_run(struct clock *clock);

/* When clock_run() next has work, or CLOCK_NEVER. */
int64_t clock_next_ms(struct clock *clock);

/* Moves a pretend clock forward, running each timer at its own time. */
void clock_advance(struct clock *clock, int64_t ms);

void timer_init(struct timer *timer, struct clock *clock, void (*on_fire)(void *ctx), void *ctx);
void timer_at(struct timer *timer, int64_t at_ms);
void timer_after(struct timer *timer, int64_t delay_ms);
/* Like timer_at(), but keeps an earlier time. */
void timer_by(struct timer *timer, int64_t at_ms);
/* Safe on a timer that is stopped, or all zeroes. */
void timer_stop(struct timer *timer);

static inline bool timer_is_set(const struct timer *timer)
{
    return timer->serial != 0;
}

void task_init(struct task *task, struct clock *clock, void (*on_run)(void *ctx), void *ctx);
void task_stop(struct task *task);

static inline void task_soon(struct task *task)
{
    if (!task->queued) {
        task->queued = true;
        TAILQ_INSERT_TAIL(&task->clock->tasks, task, link);
    }
}

#endif
