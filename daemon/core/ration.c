#include "core/ration.h"

#include "core/delivery.h"
#include "core/queue.h"
#include "core/subscription.h"

#include <sys/param.h>

enum {
    SHED_AFTER_MS = 100,
    PROMISE_MS = 2000,
    QUEUE_BYTES = 6 * 1024, /* what an empty queue takes, in the core and in the back end */
    FREE_QUEUES = 128,      /* these are part of what the process needs besides the buffer */
};

void rationing_set_limit(struct engine *engine)
{
    const struct rationing *rationing = &engine->rationing;
    size_t charged = rationing->queue_count - MIN(rationing->queue_count, FREE_QUEUES);
    engine->budget.limit = rationing->buffer_bytes - MIN(charged * QUEUE_BYTES, rationing->buffer_bytes / 2);
}

size_t ration_share(const struct queue *queue)
{
    const struct budget *budget = queue->budget;
    size_t spare = budget->cases < budget->limit ? budget->limit - budget->cases : 0;
    if (spare < budget->limit / 16)
        spare = budget->limit / 16;
    return spare / 4 * 3 / queue->sub->engine->rationing.queue_count;
}

static void watch_line(struct engine *engine)
{
    struct rationing *rationing = &engine->rationing;
    bool waiting = !TAILQ_EMPTY(&rationing->line);
    engine->budget.on_freed = waiting ? &rationing->serve : NULL;
    if (waiting) {
        timer_by(&rationing->shed, clock_now_ms(engine->setup.clock) + SHED_AFTER_MS);
        task_soon(&rationing->serve);
    }
}

void ration_cancel(struct ration *ration)
{
    if (!ration->wanted && !ration->promised)
        return;
    struct engine *engine = ration->queue->sub->engine;
    if (ration->wanted)
        TAILQ_REMOVE(&engine->rationing.line, ration, link);
    engine->budget.promised -= ration->promised;
    ration->wanted = ration->promised = 0;
    watch_line(engine);
}

void ration_tick(struct ration *ration, int64_t now_ms)
{
    if (ration->promised && now_ms - ration->promised_ms > PROMISE_MS)
        ration_cancel(ration);
}

void ration_wait(struct queue *queue, struct ration *ration, size_t bytes)
{
    struct engine *engine = queue->sub->engine;
    if (!ration->wanted) {
        ration_cancel(ration);
        TAILQ_INSERT_TAIL(&engine->rationing.line, ration, link);
    }
    ration->queue = queue;
    ration->wanted = bytes;
    watch_line(engine);
}

bool ration_is_spare(const struct queue *queue, size_t bytes)
{
    const struct ration *first = TAILQ_FIRST(&queue->sub->engine->rationing.line);
    return budget_used(queue->budget) + bytes + (first ? first->wanted : 0) <= queue->budget->limit;
}

bool ration_take(struct queue *queue, struct ration *ration, size_t bytes)
{
    bool its_turn = ration->promised > 0;
    bool covered = ration->promised >= bytes;
    if (its_turn)
        ration_cancel(ration);
    if (covered || ration_is_spare(queue, bytes) || (its_turn && budget_fits(queue->budget, bytes)))
        return true;
    ration_wait(queue, ration, bytes);
    return false;
}

static void on_serve(void *ctx)
{
    struct engine *engine = ctx;
    struct ration *ration = NULL;
    while ((ration = TAILQ_FIRST(&engine->rationing.line)) && budget_fits(&engine->budget, ration->wanted)) {
        size_t bytes = ration->wanted;
        ration_cancel(ration);
        ration->promised = bytes;
        ration->promised_ms = clock_now_ms(engine->setup.clock);
        engine->budget.promised += bytes;
        task_soon(&ration->queue->step);
        timer_stop(&engine->rationing.shed); /* the line is moving */
        watch_line(engine);
    }
}

/* A body is spare unless it is in use, or is next in a lane that could deliver it. */
static bool is_spare(const struct queue *queue, const struct item *item)
{
    const struct lane *lane = item->lane;
    if (!item->payload || (item->entry && !item->replay) || item_is_live(item))
        return false;
    return !lane || lane_front(lane) != item || lane->state == LANE_GATED || lane->state == LANE_BLOCKED ||
           lane->state == LANE_SLEEPING || queue->sub->breaker.state == BREAKER_OPEN ||
           !subscription_has_capacity(queue->sub);
}

static void shed_list(struct queue *queue, struct item_list *items, size_t keep_bytes)
{
    struct item *item = TAILQ_LAST(items, item_list);
    for (; item && queue->window.bytes > keep_bytes && queue->window.body_bytes;
         item = TAILQ_PREV(item, item_list, in_window))
        if (is_spare(queue, item))
            item_set_payload(queue, item, NULL);
}

void ration_shed(struct queue *queue, size_t keep_bytes)
{
    shed_list(queue, &queue->window.items, keep_bytes);
    shed_list(queue, &queue->replays.items, keep_bytes);
}

/* From those over their share first, and then from anyone. */
static void on_shed(void *ctx)
{
    struct engine *engine = ctx;
    const struct ration *first = TAILQ_FIRST(&engine->rationing.line);
    for (int pass = 0; first && pass < 2; pass++) {
        struct subscription *sub = NULL;
        struct queue *queue = NULL;
        TAILQ_FOREACH (sub, &engine->subscriptions, link) {
            QUEUE_FOREACH (queue, sub) {
                if (!budget_fits(&engine->budget, first->wanted))
                    ration_shed(queue, pass == 0 ? ration_share(queue) : 0);
            }
        }
    }
    watch_line(engine);
}

void rationing_init(struct engine *engine)
{
    TAILQ_INIT(&engine->rationing.line);
    task_init(&engine->rationing.serve, engine->setup.clock, on_serve, engine);
    timer_init(&engine->rationing.shed, engine->setup.clock, on_shed, engine);
}

void rationing_clear(struct engine *engine)
{
    task_stop(&engine->rationing.serve);
    timer_stop(&engine->rationing.shed);
}
