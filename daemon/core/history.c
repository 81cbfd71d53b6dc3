#include "core/history.h"

#include "core/queue.h"
#include "core/subscription.h"

#include <stdlib.h>

struct history_slot {
    uint64_t id_hash;
    const struct label *label;
    int64_t offset;
    int64_t unix_ms;
    uint32_t handler_ms;
    uint32_t attempt : 24, outcome : 8;
};

const struct label *history_label(struct history *history, const char *subscription, const char *queue)
{
    size_t size = strlen(subscription) + strlen(queue) + 2;
    struct label *label = xcalloc(1, sizeof *label + size);
    char *queue_room = stpcpy(label->subscription, subscription) + 1;
    label->queue = memcpy(queue_room, queue, strlen(queue) + 1);
    struct label *known = NULL;
    HASH_FIND(hh, history->labels, label->subscription, size, known);
    if (known) {
        free(label);
        return known;
    }
    label->number = HASH_COUNT(history->labels) + 1;
    HASH_ADD_KEYPTR(hh, history->labels, label->subscription, size, label);
    return label;
}

void history_clear(struct history *history)
{
    struct label *label = history->labels;
    HASH_CLEAR(hh, history->labels);
    while (label) {
        struct label *next = label->hh.next;
        free(label);
        label = next;
    }
    free(history->ring);
}

void history_add(struct queue *queue, struct span id, int64_t offset, enum outcome outcome, uint32_t attempt,
                 int64_t handler_us)
{
    struct history *history = &queue->sub->engine->history;
    queue->sub->outcomes[outcome]++;
    if (!history->ring)
        history->ring = xmalloc(HISTORY_EVENTS * sizeof *history->ring);
    history->ring[history->count++ % HISTORY_EVENTS] = (struct history_slot){
        hash_span(id), queue->label, offset, clock_unix_ms(queue->clock), (uint32_t)(handler_us / 1000),
        attempt,       outcome};
    log_debug("message", QUEUE_FIELDS(queue), log_int("offset", offset), log_span("id", id),
              log_str("outcome", outcome_names[outcome]), log_int("attempt", attempt));
}

void engine_history(struct engine *engine, struct span id,
                    void (*visit)(void *ctx, const struct history_event *event), void *ctx)
{
    const struct history *history = &engine->history;
    uint64_t hash = hash_span(id);
    for (uint64_t i = history->count > HISTORY_EVENTS ? history->count - HISTORY_EVENTS : 0;
         i < history->count; i++) {
        const struct history_slot *slot = &history->ring[i % HISTORY_EVENTS];
        if (slot->id_hash == hash)
            visit(ctx,
                  &(struct history_event){slot->label->subscription, id, slot->label->queue, slot->offset,
                                          slot->unix_ms, slot->outcome, slot->attempt, slot->handler_ms});
    }
}
