#include "core/handlers.h"

#include "core/subscription.h"

#include <stdlib.h>
#include <sys/param.h>

struct busy_hash {
    uint64_t hash;
    size_t ref_count;
    int64_t block_until_ms;
    UT_hash_handle hh;
};

/* These hashes are stored in reports, so they must not change. */
static uint64_t hash_offset(int64_t offset)
{
    return (uint64_t)offset << 1 | 1;
}

static uint64_t hash_key(struct span key)
{
    return hash_span(key) << 2 | 2;
}

static struct busy_hash *find_hash(const struct handler_set *set, uint64_t hash)
{
    struct busy_hash *busy = nullptr;
    HASH_FIND(hh, set->by_hash, &hash, sizeof hash, busy);
    return busy;
}

static bool is_same_place(struct place a, struct place b)
{
    return strcmp(a.queue, b.queue) == 0 && strcmp(a.topic, b.topic) == 0;
}

static struct handler_set *find_set(struct subscription *sub, struct place place)
{
    struct handler_set *set = nullptr;
    LIST_FOREACH (set, &sub->handler_sets, link)
        if (is_same_place(set->place, place))
            break;
    return set;
}

static void free_set(struct handler_set *set)
{
    while (!LIST_EMPTY(&set->handlers))
        handler_free(LIST_FIRST(&set->handlers));
    if (set->queue)
        set->queue->handlers = nullptr;
    LIST_REMOVE(set, link);
    timer_stop(&set->timer);
    handler_report_clear(&set->report);
    free((char *)set->place.topic);
    free((char *)set->place.queue);
    free(set);
}

static void on_timer(void *ctx)
{
    struct handler_set *set = ctx;
    int64_t now_ms = clock_now_ms(set->sub->clock);
    int64_t next_ms = CLOCK_NEVER;
    struct handler *handler = nullptr;
    struct handler *next = nullptr;
    LIST_FOREACH_SAFE (handler, &set->handlers, link, next) {
        if (handler->expires_ms <= now_ms)
            handler_free(handler);
        else
            next_ms = MIN(next_ms, handler->expires_ms);
    }
    int64_t report_ms = handler_report_step(set, now_ms);
    next_ms = MIN(next_ms, report_ms);
    if (next_ms != CLOCK_NEVER)
        timer_at(&set->timer, next_ms);
    else if (LIST_EMPTY(&set->handlers) && !request_is_pending(&set->report.request))
        free_set(set);
}

struct handler_set *handlers_get_set(struct subscription *sub, struct place place)
{
    struct queue *queue = subscription_queue(sub, place);
    struct handler_set *set = queue && queue->handlers ? queue->handlers : find_set(sub, place);
    if (set)
        return set;
    set = xmalloc(sizeof *set);
    *set = (struct handler_set){
        .sub = sub, .place = {xstrdup(place.topic), xstrdup(place.queue)}, .queue = queue};
    if (queue)
        queue->handlers = set;
    handler_report_init(&set->report);
    timer_init(&set->timer, sub->clock, on_timer, set);
    timer_after(&set->timer, 0);
    LIST_INSERT_HEAD(&sub->handler_sets, set, link);
    return set;
}

void handlers_attach_queue(struct queue *queue)
{
    queue->handlers = find_set(queue->sub, queue->place);
    if (queue->handlers)
        queue->handlers->queue = queue;
}

void handlers_detach_queue(struct queue *queue)
{
    if (queue->handlers)
        queue->handlers->queue = nullptr;
}

void handlers_clear(struct subscription *sub)
{
    while (!LIST_EMPTY(&sub->handler_sets))
        free_set(LIST_FIRST(&sub->handler_sets));
}

struct handler *handler_new(struct handler_set *set, uint64_t token, int64_t block_until_ms)
{
    struct handler *handler = xmalloc(sizeof *handler);
    *handler = (struct handler){
        .set = set, .token = token, .block_until_ms = block_until_ms, .expires_ms = CLOCK_NEVER};
    LIST_INSERT_HEAD(&set->handlers, handler, link);
    return handler;
}

void handler_add_hash(struct handler *handler, uint64_t hash)
{
    struct handler_set *set = handler->set;
    struct busy_hash *busy = find_hash(set, hash);
    if (!busy) {
        busy = xcalloc(1, sizeof *busy);
        busy->hash = hash;
        HASH_ADD(hh, set->by_hash, hash, sizeof hash, busy);
    }
    busy->ref_count++;
    busy->block_until_ms = MAX(busy->block_until_ms, handler->block_until_ms);
    ARRAY_PUSH(handler->hashes, handler->hash_count) = hash;
    if (!handler->is_remote)
        handler_report_schedule(set);
}

void handler_add_message(struct handler *handler, int64_t offset, struct span key)
{
    handler_add_hash(handler, hash_offset(offset));
    if (key.size)
        handler_add_hash(handler, hash_key(key));
}

void handler_expire_at(struct handler *handler, int64_t expires_ms)
{
    handler->expires_ms = expires_ms;
    timer_by(&handler->set->timer, expires_ms);
    if (!handler->is_remote)
        handler_report_schedule(handler->set);
}

void handler_free(struct handler *handler)
{
    if (!handler)
        return;
    struct handler_set *set = handler->set;
    for (size_t i = 0; i < handler->hash_count; i++) {
        struct busy_hash *busy = find_hash(set, handler->hashes[i]);
        if (!--busy->ref_count) {
            HASH_DELETE(hh, set->by_hash, busy);
            free(busy);
        }
    }
    if (!handler->is_remote)
        handler_report_schedule(set);
    if (set->queue) {
        set->queue->lanes_may_move = true;
        task_soon(&set->queue->step);
    }
    LIST_REMOVE(handler, link);
    free(handler->origin.client_id);
    free(handler->hashes);
    free(handler);
}

void handlers_forget_presumed(struct handler_set *set, uint64_t token)
{
    struct handler *handler = nullptr;
    LIST_FOREACH (handler, &set->handlers, link)
        if (handler->token == token && handler->expires_ms != CLOCK_NEVER)
            break;
    handler_free(handler);
}

enum handler_conflict handlers_find_conflict(const struct queue *queue, int64_t offset, struct span key)
{
    const struct handler_set *set = queue->handlers;
    if (!set || !set->by_hash)
        return HANDLER_NONE;
    const struct busy_hash *matches[] = {
        find_hash(set, HANDLER_ALL_KEYS), find_hash(set, hash_offset(offset)),
        key.size && queue->lanes.order != ORDER_NONE ? find_hash(set, hash_key(key)) : nullptr};
    enum handler_conflict conflict = HANDLER_NONE;
    for (size_t i = 0; i < ARRAY_COUNT(matches); i++) {
        if (!matches[i])
            continue;
        if (matches[i]->hash == HANDLER_ALL_KEYS || clock_now_ms(queue->clock) < matches[i]->block_until_ms)
            return HANDLER_BLOCKS;
        conflict = HANDLER_OVERDUE;
    }
    return conflict;
}
