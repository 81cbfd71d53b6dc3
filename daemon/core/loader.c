#include "core/loader.h"

#include "core/copy.h"
#include "core/key.h"
#include "core/queue.h"
#include "core/subscription.h"

#include <stdlib.h>

enum {
    RETRY_MS = 500,
    AHEAD_MAX_BYTES = 16 * 1024, /* each */
    AHEAD_KEEP_MS = 1000,
    SWEEP_STEP = 4096,
    UNSEEN_COPY_MS = 60000, /* a broker shows a write long before this */
};

static void drop_ahead(struct loader *loader)
{
    while (loader->ahead_count)
        payload_release(loader->ahead[--loader->ahead_count].payload);
}

void loader_clear(struct queue *queue)
{
    struct loader *loader = &queue->loader;
    broker_cancel(&loader->request);
    ration_cancel(&loader->ration);
    drop_ahead(loader);
    free(loader->trouble);
    *loader = (struct loader){0};
}

bool loader_want(struct lane *lane)
{
    struct queue *queue = lane->queue;
    struct loader *loader = &queue->loader;
    struct item *item = lane_front(lane);
    for (size_t i = 0; item->replay && i < loader->ahead_count; i++) {
        if (loader->ahead[i].copy_offset == item->entry->copy_offset) {
            item_set_payload(queue, item, loader->ahead[i].payload);
            loader->ahead[i] = loader->ahead[--loader->ahead_count];
            return true;
        }
    }
    lane_set_state(lane, LANE_LOADING);
    task_soon(&queue->step);
    return false;
}

/* The requested message may wait in line for memory; those that merely came along take only what is spare.
 * `entry` is the one that the message replays, or NULL. */
static struct payload *keep(struct queue *queue, const struct message *message, const struct entry *entry,
                            bool wanted)
{
    const struct key_source *source = &queue->key_setting.source;
    struct order_key key;
    if (entry)
        key_read_stored(source, message, entry_key(entry), &key);
    else if (queue->loader.kind == LOAD_SHED)
        key_read(source, message, &key);
    else
        order_key_init(&key);
    size_t bytes = payload_bytes(message, &key);
    queue->loader.seen |= wanted;
    bool fits = wanted ? ration_take(queue, &queue->loader.ration, bytes)
                       : bytes <= AHEAD_MAX_BYTES && ration_is_spare(queue, bytes);
    struct payload *payload = fits ? payload_new(queue->budget, message, &key, bytes) : NULL;
    order_key_clear(&key);
    return payload;
}

static void give_body(struct queue *queue, struct item *item, struct payload *payload)
{
    if (!payload)
        return;
    item_set_payload(queue, item, payload);
    if (item->lane && item->lane->state == LANE_LOADING)
        lane_review(item->lane);
}

static void on_shed_message(struct queue *queue, const struct message *message)
{
    struct loader *loader = &queue->loader;
    while (loader->item && loader->item->offset < message->offset)
        loader->item = TAILQ_NEXT(loader->item, in_window);
    struct item *item = loader->item;
    loader->seen |= message->offset == loader->offset;
    if (!item || item->offset != message->offset || item->payload)
        return;
    give_body(queue, item, keep(queue, message, NULL, message->offset == loader->offset));
}

static void keep_original(struct queue *queue, struct entry *entry, const struct message *original)
{
    struct loader *loader = &queue->loader;
    struct item *item = entry->owner->replay;
    bool wanted = entry == loader->entry;
    if (item && item->entry == entry) {
        loader->seen |= wanted;
        if (!item->payload)
            give_body(queue, item, keep(queue, original, entry, wanted));
        return;
    }
    struct payload *payload =
        loader->ahead_count < LOADER_READ_COUNT ? keep(queue, original, entry, false) : NULL;
    loader->seen |= wanted;
    if (payload) {
        loader->ahead[loader->ahead_count].copy_offset = entry->copy_offset;
        loader->ahead[loader->ahead_count++].payload = payload;
    }
}

static bool is_old(struct queue *queue, const struct entry *entry)
{
    return !entry->copying && !entry->closing &&
           clock_unix_ms(queue->clock) - entry->copied_unix_ms >= queue->sub->config->rewrite_after_ms;
}

static void on_copy(struct queue *queue, const struct message *copy)
{
    struct loader *loader = &queue->loader;
    int64_t offset = 0;
    struct span id;
    struct entry *entry =
        copy_origin(copy, &offset, &id) ? ledger_find(&queue->journal.ledger, offset, id) : NULL;
    if (!entry || entry->copy_offset != copy->offset || entry->in_source)
        return;
    if (loader->kind == LOAD_REPLAY) {
        struct message *original = copy_restore(copy);
        keep_original(queue, entry, original);
        free(original);
        return;
    }
    loader->seen |= entry == loader->entry;
    struct payload *payload = is_old(queue, entry) ? keep(queue, copy, NULL, entry == loader->entry) : NULL;
    if (payload)
        copier_rewrite(queue, entry, payload);
}

/* A replay has its entry's id, which may be the message's batch_id. */
static void keep_from_source(struct queue *queue, struct entry *entry, const struct message *message)
{
    struct message original = *message;
    if (span_equal(entry_id(entry), message->batch_id))
        original.id = message->batch_id;
    keep_original(queue, entry, &original);
}

static void on_message(void *ctx, const struct message *message)
{
    struct queue *queue = ctx;
    struct entry *entry = queue->loader.entry;
    if (queue->loader.kind == LOAD_SHED)
        on_shed_message(queue, message);
    else if (!entry || !entry->in_source)
        on_copy(queue, message);
    else if (intake_find_entry(queue, message) == entry)
        keep_from_source(queue, entry, message);
}

static void skip_deleted(struct queue *queue)
{
    struct lane *lane = TAILQ_FIRST(&queue->lanes.loading);
    struct item *item = lane ? lane_front(lane) : NULL;
    if (!item || item->replay || item->offset != queue->loader.offset)
        return;
    intake_report_skipped(queue, item->offset, item->offset + 1, "it was gone when its turn came");
    item_free(queue, item);
    lane_review(lane);
}

static void on_done(void *ctx, const struct broker_reply *reply)
{
    struct queue *queue = ctx;
    struct loader *loader = &queue->loader;
    struct entry *entry = loader->entry;
    bool missed = !loader->seen && reply->status == BROKER_OK;
    bool passed = reply->offset > loader->offset;
    loader->item = NULL;
    loader->entry = NULL;
    trouble_set(&loader->trouble, reply->error);
    if (!loader->seen)
        ration_cancel(&loader->ration);
    bool is_gone = missed && entry &&
                   loader->offset == (entry->in_source ? entry->offset : entry->copy_offset) &&
                   (passed || clock_unix_ms(queue->clock) - entry->copied_unix_ms > UNSEEN_COPY_MS);
    if (missed && loader->kind == LOAD_SHED && passed)
        skip_deleted(queue);
    else if (!loader->seen && !(is_gone && cases_copy_lost(queue, entry)))
        loader->retry_ms = clock_now_ms(queue->clock) + RETRY_MS;
    task_soon(&queue->step);
}

static void start_read(struct queue *queue, struct item *item, struct entry *entry)
{
    struct loader *loader = &queue->loader;
    const struct subscription_config *config = queue->sub->config;
    bool from_source = !entry || entry->in_source;
    loader->kind = !entry ? LOAD_SHED : item ? LOAD_REPLAY : LOAD_REWRITE;
    loader->item = entry ? NULL : item;
    loader->entry = entry;
    loader->offset = from_source ? item->offset : entry->copy_offset;
    loader->seen = false;
    loader->request = (struct request){.on_done = on_done, .on_message = on_message, .ctx = queue};
    if (loader->kind == LOAD_REPLAY) {
        drop_ahead(loader);
        loader->ahead_ms = clock_now_ms(queue->clock);
    }
    struct place place = {from_source ? queue->place.topic : config->poison_topic, queue->place.queue};
    queue->broker->ops->read(
        queue->broker, from_source ? config->group : config->state_group, place, loader->offset,
        loader->ration.promised > AHEAD_MAX_BYTES ? 1 : LOADER_READ_COUNT, &loader->request);
}

void loader_rest(struct queue *queue)
{
    queue->loader.sweep_offset = INT64_MIN;
    queue->loader.sweep_ms = clock_now_ms(queue->clock) + queue->sub->config->rewrite_after_ms / 16;
}

/* The next entry whose copy should be written again. One with no copy to read has only its record renewed. */
static struct entry *sweep(struct queue *queue, int64_t now_ms)
{
    struct loader *loader = &queue->loader;
    if (now_ms < loader->sweep_ms || !TAILQ_EMPTY(&queue->copier.jobs))
        return NULL;
    struct entry *entry =
        ledger_from(&queue->journal.ledger, loader->sweep_ms ? loader->sweep_offset : INT64_MIN);
    loader->sweep_ms = now_ms;
    for (int i = 0; entry && i < SWEEP_STEP; i++, entry = ledger_next(entry)) {
        loader->sweep_offset = entry->offset;
        if (!is_old(queue, entry))
            continue;
        if (!entry->lost && !entry->in_source)
            return entry;
        entry->copied_unix_ms = clock_unix_ms(queue->clock);
        journal_touch(queue, entry);
    }
    if (!entry)
        loader_rest(queue);
    return NULL;
}

void loader_step(struct queue *queue, int64_t now_ms)
{
    struct loader *loader = &queue->loader;
    if (loader->ahead_count && now_ms - loader->ahead_ms > AHEAD_KEEP_MS)
        drop_ahead(loader);
    if (request_is_pending(&loader->request) || loader->ration.wanted || now_ms < loader->retry_ms)
        return;
    struct lane *lane = TAILQ_FIRST(&queue->lanes.loading);
    struct item *item = lane ? lane_front(lane) : NULL;
    struct entry *entry = item ? item->entry : queue->releasing ? NULL : sweep(queue, now_ms);
    if (item || entry)
        start_read(queue, item, entry);
    else
        ration_cancel(&loader->ration);
}
