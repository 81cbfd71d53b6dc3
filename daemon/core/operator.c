/* What an operator can do to a running subscription. engine.h declares these. */
#include "core/subscription.h"

#include <stdlib.h>

/* *queue is NULL if `name` is. */
static struct subscription *find(struct engine *engine, const char *subscription, const char *name,
                                 struct queue **queue, struct error *err)
{
    struct subscription *sub = engine_find(engine, subscription);
    *queue = NULL;
    if (!sub) {
        error_set(err, "the running sidecar has no subscription named %s", subscription);
        return NULL;
    }
    if (!name)
        return sub;
    QUEUE_FOREACH (*queue, sub)
        if (strcmp((*queue)->label->queue, name) == 0)
            return sub;
    error_set(err, "this sidecar does not have queue %s of %s; `mq-sidecar status` lists its queues", name,
              subscription);
    return NULL;
}

/* The names are kept, so that a queue is still paused when it comes back after a rebalance. */
bool engine_pause(struct engine *engine, const char *subscription, const char *name, bool paused,
                  struct error *err)
{
    struct queue *queue = NULL;
    struct subscription *sub = find(engine, subscription, name, &queue, err);
    if (!sub)
        return false;
    if (queue && !paused && sub->paused)
        return error_set(err, "all of %s is paused; resume it without naming a queue", subscription);
    struct word_list *names = &sub->paused_queues;
    for (size_t i = names->count; i-- > 0;) {
        if (name ? strcmp(names->words[i], name) == 0 : !paused) {
            free(names->words[i]);
            names->words[i] = names->words[--names->count];
        }
    }
    if (name && paused)
        ARRAY_PUSH(names->words, names->count) = xstrdup(name);
    if (!name)
        sub->paused = paused;
    QUEUE_FOREACH (queue, sub) {
        queue->paused = word_list_index(names, span_of(queue->label->queue)) >= 0;
        queue->lanes_may_move = true;
        task_soon(&queue->step);
    }
    return true;
}

static bool is_seek_target(const struct queue *queue, const struct queue *only)
{
    return !queue->is_removed && (only ? queue == only : queue->is_source);
}

static bool can_seek(const struct queue *queue, struct position position, struct error *err)
{
    int64_t end = queue->window.end_offset;
    if (queue->phase != PHASE_RUNNING || queue->releasing || !queue_has_lease(queue))
        return error_set(err, "queue %s is changing hands; try again once `status` shows it leased",
                         queue->label->queue);
    if (position.kind == POSITION_OFFSET && (position.value < 0 || (end >= 0 && position.value > end)))
        return error_set(err, "offset %lld is outside queue %s, which ends at %lld",
                         (long long)position.value, queue->label->queue, (long long)end);
    return true;
}

bool engine_seek(struct engine *engine, const char *subscription, const char *name, struct position position,
                 size_t *count, struct error *err)
{
    struct queue *only = NULL;
    struct queue *queue = NULL;
    struct subscription *sub = find(engine, subscription, name, &only, err);
    *count = 0;
    if (!sub)
        return false;
    QUEUE_FOREACH (queue, sub)
        if (is_seek_target(queue, only) && !can_seek(queue, position, err))
            return false;
    QUEUE_FOREACH (queue, sub) {
        if (is_seek_target(queue, only)) {
            queue_seek(queue, position);
            ++*count;
        }
    }
    return *count ||
           error_set(err, "this sidecar has no queue of %s; it has them only while an app is connected",
                     subscription);
}

bool engine_set_breaker(struct engine *engine, const char *subscription, bool open, struct error *err)
{
    struct queue *none = NULL;
    struct subscription *sub = find(engine, subscription, NULL, &none, err);
    if (!sub)
        return false;
    if (open) {
        outage_open(sub, "opened by hand", (struct span){0});
        sub->breaker.by_hand = true;
    } else {
        outage_close(sub);
    }
    return true;
}

bool engine_check_settings(struct engine *engine, const char *subscription, const char **refusal)
{
    struct subscription *sub = engine_find(engine, subscription);
    if (!sub->check) {
        sub->check = source_check_new(sub, sub->config);
        rounds_request(&sub->check->rounds);
        source_check_step(sub->check, CHECK_JOIN);
    }
    *refusal = sub->check->refusal;
    return sub->check->rounds.finished;
}
