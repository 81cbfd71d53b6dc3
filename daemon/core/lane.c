#include "core/lane.h"

#include "core/queue.h"
#include "core/subscription.h"

#include <stdlib.h>

void lanes_init(struct lanes *lanes, enum order order)
{
    *lanes = (struct lanes){.order = order};
    TAILQ_INIT(&lanes->gated);
    TAILQ_INIT(&lanes->blocked);
    TAILQ_INIT(&lanes->loading);
}

static struct lane_list *list_for(struct lane *lane)
{
    switch (lane->state) {
    case LANE_READY:
        return &lane->queue->sub->ready;
    case LANE_SUSPECT:
        return &lane->queue->sub->suspects;
    case LANE_PARKED:
        return &lane->queue->sub->parked;
    case LANE_GATED:
        return &lane->queue->lanes.gated;
    case LANE_BLOCKED:
        return &lane->queue->lanes.blocked;
    case LANE_LOADING:
        return &lane->queue->lanes.loading;
    default:
        return NULL;
    }
}

void lane_set_state(struct lane *lane, enum lane_state state)
{
    struct lane_list *list = list_for(lane);
    if (list)
        TAILQ_REMOVE(list, lane, link);
    if (lane->state == LANE_SLEEPING)
        timer_stop(&lane->sleep);
    lane->state = state;
    list = list_for(lane);
    if (list)
        TAILQ_INSERT_TAIL(list, lane, link);
    if (state == LANE_READY || state == LANE_SUSPECT || state == LANE_PARKED)
        task_soon(&lane->queue->sub->dispatch);
}

static void on_wake(void *ctx)
{
    lane_resume(ctx);
}

void lane_sleep(struct lane *lane, int64_t delay_ms)
{
    lane_set_state(lane, LANE_SLEEPING);
    timer_init(&lane->sleep, lane->queue->clock, on_wake, lane);
    timer_after(&lane->sleep, delay_ms);
}

static size_t lane_bytes(size_t key_size)
{
    return heap_bytes(sizeof(struct lane) + key_size);
}

static struct lane *lane_new(struct queue *queue, struct span key)
{
    struct lane *lane = xmalloc(sizeof *lane + key.size);
    char *key_room = lane->key;
    lane->queue = queue;
    TAILQ_INIT(&lane->items);
    lane->replay = NULL;
    lane->state = LANE_IDLE;
    lane->replayed_last = false;
    lane->key_size = (uint32_t)span_put(&key_room, key).size;
    window_charge(queue, (ptrdiff_t)lane_bytes(key.size));
    return lane;
}

static void lane_free(struct lane *lane)
{
    struct lanes *lanes = &lane->queue->lanes;
    lane_set_state(lane, LANE_IDLE);
    if (lane->key_size)
        HASH_DELETE(hh, lanes->by_key, lane);
    if (lanes->common == lane)
        lanes->common = NULL;
    window_charge(lane->queue, -(ptrdiff_t)lane_bytes(lane->key_size));
    free(lane);
}

static struct lane *keyed_lane(struct queue *queue, struct span key)
{
    struct lane *lane = NULL;
    unsigned hash = (unsigned)hash_span(key);
    HASH_FIND_BYHASHVALUE(hh, queue->lanes.by_key, key.data, key.size, hash, lane);
    if (!lane) {
        lane = lane_new(queue, key);
        HASH_ADD_KEYPTR_BYHASHVALUE(hh, queue->lanes.by_key, lane->key, key.size, hash, lane);
    }
    return lane;
}

struct lane *lane_for(struct queue *queue, struct span key)
{
    struct lanes *lanes = &queue->lanes;
    if (lanes->order == ORDER_KEY && key.size)
        return keyed_lane(queue, key);
    if (lanes->order == ORDER_NONE && lanes->common &&
        (lanes->common->state != LANE_READY || lanes->common->replay ||
         lanes->common_count >= (size_t)queue->sub->config->batch))
        lanes->common = NULL;
    if (!lanes->common) {
        lanes->common = lane_new(queue, (struct span){0});
        lanes->common_count = 0;
    }
    lanes->common_count++;
    return lanes->common;
}

void lane_append(struct lane *lane, struct item *item)
{
    item->lane = lane;
    TAILQ_INSERT_TAIL(&lane->items, item, in_line);
    /* It may take the turn of a replay whose body is being loaded. */
    if (lane->state == LANE_IDLE || (lane->state == LANE_LOADING && lane_front(lane) == item))
        lane_review(lane);
}

/* Items that are in a delivery or being stored stay at the front, whatever their offset. */
static struct item *first_movable(struct item *from, int64_t offset)
{
    while (from && (from->offset < offset || from->entry || item_is_live(from)))
        from = TAILQ_NEXT(from, in_line);
    return from;
}

void lanes_take_back(struct queue *queue, struct span key, struct item_list *items)
{
    struct lane *lane = NULL;
    struct item *before = NULL;
    for (struct item *item; (item = TAILQ_FIRST(items));) {
        TAILQ_REMOVE(items, item, in_line);
        if (!lane || queue->lanes.order == ORDER_NONE) {
            lane = lane_for(queue, key);
            before = TAILQ_FIRST(&lane->items);
        }
        before = first_movable(before, item->offset);
        item->lane = lane;
        if (before)
            TAILQ_INSERT_BEFORE(before, item, in_line);
        else
            TAILQ_INSERT_TAIL(&lane->items, item, in_line);
        lane_review(lane);
    }
}

void lane_remove(struct item *item)
{
    if (item->replay)
        item->lane->replay = NULL;
    else
        TAILQ_REMOVE(&item->lane->items, item, in_line);
    item->lane = NULL;
}

void lane_review(struct lane *lane)
{
    const struct item *front = lane_front(lane);
    if (!front) {
        lane_free(lane);
        return;
    }
    enum lane_state wanted = front->suspect ? LANE_SUSPECT : LANE_READY;
    if (lane->state != wanted && lane->state < LANE_SLEEPING)
        lane_set_state(lane, wanted);
}

void lane_resume(struct lane *lane)
{
    lane_set_state(lane, LANE_IDLE);
    lane_review(lane);
}

static bool is_blocked_by_handler(const struct lane *lane)
{
    const struct item *item = lane_front(lane);
    return item->payload && !item->doomed &&
           handlers_find_conflict(lane->queue, item->offset, item->payload->key) == HANDLER_BLOCKS;
}

/* A suspect's lane would reserve an app each time that it was tried in vain. */
void lanes_wake(struct queue *queue)
{
    for (struct lane *lane; (lane = TAILQ_FIRST(&queue->lanes.gated));)
        lane_review(lane);
    struct lane *lane = NULL;
    struct lane *next = NULL;
    TAILQ_FOREACH_SAFE (lane, &queue->lanes.blocked, link, next)
        if (!is_blocked_by_handler(lane))
            lane_review(lane);
}
