#include "core/window.h"

#include "core/delivery.h"
#include "core/queue.h"

#include <stdlib.h>

void legacy_clear(struct legacy *legacy)
{
    free(legacy->finished);
    free(legacy->suspects);
    *legacy = (struct legacy){0};
}

void window_init(struct window *window, int64_t position, struct legacy *legacy)
{
    *window = (struct window){.position = position, .end_offset = -1, .legacy = *legacy};
    *legacy = (struct legacy){0};
    TAILQ_INIT(&window->items);
}

void window_clear(struct queue *queue)
{
    for (struct item *item; (item = TAILQ_FIRST(&queue->window.items));) {
        struct lane *lane = item->lane;
        item_free(queue, item);
        if (lane)
            lane_review(lane);
    }
    legacy_clear(&queue->window.legacy);
}

void window_charge(struct queue *queue, ptrdiff_t bytes)
{
    queue->window.bytes += (size_t)bytes;
    queue->budget->other += (size_t)bytes;
}

bool window_was_finished(struct window *window, int64_t offset)
{
    const struct legacy *legacy = &window->legacy;
    while (window->next_finished < legacy->finished_count &&
           legacy->finished[window->next_finished].to <= offset)
        window->next_finished++;
    return window->next_finished < legacy->finished_count &&
           legacy->finished[window->next_finished].from <= offset;
}

static int compare_suspects(const void *a, const void *b)
{
    int64_t left = ((const struct suspect *)a)->offset;
    int64_t right = ((const struct suspect *)b)->offset;
    return (left > right) - (left < right);
}

static void recall_crashes(const struct legacy *legacy, struct item *item)
{
    struct suspect wanted = {.offset = item->offset};
    const struct suspect *known =
        bsearch(&wanted, legacy->suspects, legacy->suspect_count, sizeof wanted, compare_suspects);
    if (known) {
        item->suspect = item->alone = true;
        item->attempts = item->crashes =
            known->crashes < UINT8_MAX / 2 ? (uint8_t)known->crashes : UINT8_MAX / 2;
    }
}

struct item *window_new_item(struct queue *queue, int64_t offset, bool replay)
{
    struct window *window = &queue->window;
    struct item *item = xmalloc(sizeof *item);
    *item = (struct item){.offset = offset, .replay = replay};
    window_charge(queue, (ptrdiff_t)heap_bytes(sizeof *item));
    if (window->legacy.suspect_count)
        recall_crashes(&window->legacy, item);
    if (!replay) {
        TAILQ_INSERT_TAIL(&window->items, item, in_window);
        window->count++;
    }
    return item;
}

void item_set_payload(struct queue *queue, struct item *item, struct payload *payload)
{
    size_t change = (payload ? (size_t)payload->bytes : 0) - (item->payload ? item->payload->bytes : 0);
    queue->window.bytes += change;
    queue->window.body_bytes += change;
    payload_release(item->payload);
    item->payload = payload;
}

void item_free(struct queue *queue, struct item *item)
{
    struct window *window = &queue->window;
    if (item->lane)
        lane_remove(item);
    if (item->delivery)
        delivery_forget_item(item);
    if (!item->replay) {
        if (queue->loader.item == item)
            queue->loader.item = TAILQ_NEXT(item, in_window);
        TAILQ_REMOVE(&window->items, item, in_window);
        window->count--;
    }
    item_set_payload(queue, item, NULL);
    window_charge(queue, -(ptrdiff_t)heap_bytes(sizeof *item));
    if (item->detail)
        free(item->detail);
    free(item);
    queue->watch.moved = true;
    if (window->bytes < queue->intake.resume_below)
        task_soon(&queue->intake.refill);
}

static void add_range(struct legacy *legacy, int64_t from, int64_t to)
{
    if (from < to)
        ARRAY_PUSH(legacy->finished, legacy->finished_count) = (struct range){from, to};
}

static void add_suspect(struct legacy *legacy, const struct item *item)
{
    if (item->suspect)
        ARRAY_PUSH(legacy->suspects, legacy->suspect_count) = (struct suspect){item->offset, item->crashes};
}

/* What this reading inherited and has not reached yet is passed on. */
static void pass_on(struct legacy *legacy, const struct window *window)
{
    for (size_t i = 0; i < window->legacy.finished_count; i++) {
        struct range range = window->legacy.finished[i];
        add_range(legacy, range.from > window->position ? range.from : window->position, range.to);
    }
    for (size_t i = 0; i < window->legacy.suspect_count; i++)
        if (window->legacy.suspects[i].offset >= window->position)
            ARRAY_PUSH(legacy->suspects, legacy->suspect_count) = window->legacy.suspects[i];
}

struct legacy window_legacy(struct queue *queue, int64_t from)
{
    struct legacy legacy = {0};
    const struct item *item = NULL;
    TAILQ_FOREACH (item, &queue->window.items, in_window) {
        add_range(&legacy, from, item->offset);
        add_suspect(&legacy, item);
        from = item->offset + 1;
    }
    add_range(&legacy, from, queue->window.position);
    TAILQ_FOREACH (item, &queue->replays.items, in_window)
        add_suspect(&legacy, item);
    pass_on(&legacy, &queue->window);
    if (legacy.suspect_count)
        qsort(legacy.suspects, legacy.suspect_count, sizeof *legacy.suspects, compare_suspects);
    return legacy;
}
