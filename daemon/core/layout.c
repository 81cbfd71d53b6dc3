#include "core/layout.h"

#include "core/subscription.h"

enum { POLL_MS = 2000, VERIFY_INTERVAL_MS = 20 };

static void set_changed(struct subscription *sub, int64_t unix_ms)
{
    sub->layout.changed_unix_ms = unix_ms;
    remote_cases_invalidate(sub);
    struct queue *queue = nullptr;
    QUEUE_FOREACH (queue, sub) /* so that the change outlives this process */
        queue->journal.wants_page |= queue->phase == PHASE_RUNNING;
}

void layout_merge(struct subscription *sub, const struct ledger_source *source)
{
    const struct layout *layout = &sub->layout;
    if (source->layout_changed_unix_ms > layout->changed_unix_ms)
        set_changed(sub, source->layout_changed_unix_ms);
    if (source->layout_id && layout->id && source->layout_id != layout->id &&
        layout->changed_unix_ms <= source->unix_ms) {
        int64_t unix_ms = clock_unix_ms(sub->clock);
        set_changed(sub, unix_ms > source->unix_ms ? unix_ms : source->unix_ms + 1);
    }
}

static void update_queues(struct subscription *sub, const struct queue_info *queues, size_t count)
{
    struct layout *layout = &sub->layout;
    uint64_t id = 0;
    size_t previous_count = layout->queues.count;
    word_list_clear(&layout->queues);
    for (size_t i = 0; i < count; i++) {
        if (!queues[i].is_unreadable)
            word_list_add(&layout->queues, span_of(queues[i].name));
        if (queues[i].writable)
            id = XXH3_64bits_withSeed(queues[i].name, strlen(queues[i].name), id);
    }
    id |= 1;
    if (layout->id && layout->id != id) {
        log_warning("the topic's queues have changed, so open cases hold their keys on every queue",
                    log_str("subscription", sub->config->name), log_int("queues", (int64_t)count));
        int64_t unix_ms = clock_unix_ms(sub->clock);
        set_changed(sub, unix_ms > layout->changed_unix_ms ? unix_ms : layout->changed_unix_ms + 1);
    } else if (layout->queues.count != previous_count) {
        remote_cases_invalidate(sub);
    }
    layout->id = id;
}

/* A failed round counts too: a name server that is down must not stop delivery. */
static void on_queues(void *ctx, const struct broker_reply *reply)
{
    struct subscription *sub = ctx;
    struct layout *layout = &sub->layout;
    uint64_t previous_id = layout->id;
    layout->rounds.finished++;
    if (reply->status == BROKER_OK) {
        update_queues(sub, reply->queues, reply->count);
        layout->listed_round = layout->rounds.finished;
    }
    struct queue *queue = nullptr;
    QUEUE_FOREACH (queue, sub) {
        struct layout_watermark *watermark = &queue->watermark;
        if (rounds_has_finished(&layout->rounds, watermark->round))
            *watermark = (struct layout_watermark){.verified_offset = watermark->pending_offset};
    }
    if (layout->id != previous_id || layout->rounds.requested >= layout->rounds.finished)
        subscription_step_all(sub);
}

void layout_step(struct subscription *sub)
{
    struct layout *layout = &sub->layout;
    struct broker *broker = sub->engine->setup.broker;
    int64_t now_ms = clock_now_ms(sub->clock);
    if (!rounds_try_start(&layout->rounds, now_ms - layout->started_ms >= POLL_MS))
        return;
    layout->started_ms = now_ms;
    layout->request = (struct request){.on_done = on_queues, .ctx = sub};
    broker->ops->list_queues(broker, sub->config->topic, &layout->request);
}

void layout_verify(struct queue *queue)
{
    struct subscription *sub = queue->sub;
    if (queue->watermark.round)
        return;
    queue->watermark.pending_offset = queue->window.position;
    queue->watermark.round = rounds_request(&sub->layout.rounds);
    if (clock_now_ms(sub->clock) - sub->layout.started_ms >= VERIFY_INTERVAL_MS)
        task_soon(&sub->step);
}

bool layout_lacks_queue(const struct layout *layout, const char *queue)
{
    return layout->id && word_list_index(&layout->queues, span_of(queue)) < 0;
}

void layout_clear(struct layout *layout)
{
    broker_cancel(&layout->request);
    word_list_clear(&layout->queues);
    *layout = (struct layout){};
}
