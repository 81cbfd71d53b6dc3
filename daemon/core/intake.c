#include "core/intake.h"

#include "core/key.h"
#include "core/queue.h"
#include "core/subscription.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    /* Over all queues, this much hides the broker's latency and still stays in the processor's cache. */
    SHALLOW_BYTES = 1024 * 1024,
    SHALLOW_MESSAGES = 64, /* and besides, for each queue */
    CLOGGED_MS = 100,
    SAMPLE_MESSAGES = 16,
};

static size_t prefetch_bytes(const struct queue *queue)
{
    size_t share = ration_share(queue);
    size_t messages = SHALLOW_MESSAGES + 2 * (size_t)queue->sub->config->batch;
    size_t shallow =
        SHALLOW_BYTES / queue->sub->engine->rationing.queue_count + messages * queue->intake.last_bytes;
    return !queue->intake.deep && shallow < share ? shallow : share;
}

void intake_refill(struct queue *queue)
{
    struct intake *intake = &queue->intake;
    const struct window *window = &queue->window;
    if (!intake->stream)
        return;
    size_t share = prefetch_bytes(queue);
    size_t room = window->bytes < share ? share - window->bytes : window->count == 0;
    /* Where one message is more than a share, queues take turns rather than fetch what they must refuse. */
    if (room && intake->last_bytes > share && window->position < window->end_offset &&
        !intake->ration.promised)
        ration_wait(queue, &intake->ration, intake->last_bytes);
    if (intake->ration.wanted)
        room = 0;
    else if (!room)
        ration_cancel(&intake->ration);
    if (room)
        intake->full_since_ms = 0;
    else if (!intake->full_since_ms)
        intake->full_since_ms = clock_now_ms(queue->clock);
    size_t level = window->bytes < share ? window->bytes : share;
    intake->resume_below = level > share / 4 ? level - share / 4 : 0;
    queue->broker->ops->set_room(intake->stream, room);
}

static void on_refill(void *ctx)
{
    intake_refill(ctx);
}

struct entry *intake_find_entry(struct queue *queue, const struct message *message)
{
    struct ledger *ledger = &queue->journal.ledger;
    struct entry *entry = ledger_find(ledger, message->offset, message->id);
    return entry || !message->batch_id.size ? entry : ledger_find(ledger, message->offset, message->batch_id);
}

static bool is_dropped(struct queue *queue, const struct message *message)
{
    const struct tombstones *tombstones = &queue->journal.ledger.tombstones;
    if (!tombstones_contain(tombstones, message->offset, message->id, message->stored_unix_ms) &&
        !(message->batch_id.size && tombstones_contain(tombstones, message->offset, message->batch_id, 0)))
        return false;
    log_info("skipped a message that was dropped earlier", QUEUE_FIELDS(queue),
             log_int("offset", message->offset), log_span("id", message->id));
    return true;
}

static bool is_settled(struct queue *queue, const struct message *message)
{
    if (queue->window.legacy.finished_count && window_was_finished(&queue->window, message->offset))
        return true;
    if (queue->journal.ledger.tombstones.count && is_dropped(queue, message))
        return true;
    return message->offset <= queue->cases.last_offset && intake_find_entry(queue, message);
}

static bool admit(struct queue *queue, const struct message *message)
{
    const struct key_source *source = &queue->key_setting.source;
    struct order_key key;
    key_read(source, message, &key);
    size_t bytes = payload_bytes(message, &key);
    queue->intake.last_bytes = bytes;
    bool fits = ration_take(queue, &queue->intake.ration, bytes);
    if (fits) {
        struct item *item = window_new_item(queue, message->offset, false);
        item->stored_unix_ms = message->stored_unix_ms;
        item_set_payload(queue, item, payload_new(queue->budget, message, &key, bytes));
        lane_append(lane_for(queue, key.bounded), item);
        queue->intake.received++;
        if (source->kind != KEY_NONE)
            key_stats_add(&queue->sub->keys, source, message, &key,
                          queue->is_source ? queue->label->number : 0);
    }
    order_key_clear(&key);
    return fits;
}

static bool on_message(void *ctx, const struct message *message)
{
    struct queue *queue = ctx;
    if (message->offset < queue->window.position)
        return true;
    filter_stats_count_passed(&queue->sub->keys.filter);
    if (!is_settled(queue, message) && !admit(queue, message))
        return false;
    queue->window.position = message->offset + 1;
    return true;
}

static void count_filtered(struct queue *queue, int64_t start, int64_t end)
{
    const struct subscription_config *config = queue->sub->config;
    struct intake *intake = &queue->intake;
    if (!queue->is_source || (!config->tags.count && !config->sql))
        return;
    filter_stats_count_skipped(&queue->sub->keys.filter, (uint64_t)(end - start), clock_now_ms(queue->clock));
    if (request_is_pending(&intake->sample))
        return;
    start = start == intake->skipped_end ? intake->skipped_start : start;
    intake->skipped_start = end - start > SAMPLE_MESSAGES ? end - SAMPLE_MESSAGES : start;
    intake->skipped_end = end;
}

/* Offsets are also skipped for transaction markers and compaction, and the read then passes the range. */
static void on_sample_message(void *ctx, const struct message *message)
{
    struct queue *queue = ctx;
    if (message->offset < queue->intake.skipped_end)
        tag_set_add(&queue->sub->keys.filter.tags, message->tag);
}

static void on_sample_done(void *ctx, const struct broker_reply *reply)
{
    struct queue *queue = ctx;
    if (reply->status == BROKER_OK)
        queue->intake.skipped_start = queue->intake.skipped_end;
}

static void sample_filtered(struct queue *queue, int64_t now_ms)
{
    struct intake *intake = &queue->intake;
    if (intake->skipped_start == intake->skipped_end || request_is_pending(&intake->sample) ||
        !filter_stats_start_sample(&queue->sub->keys.filter, now_ms))
        return;
    intake->sample =
        (struct request){.on_done = on_sample_done, .on_message = on_sample_message, .ctx = queue};
    queue->broker->ops->read(queue->broker, queue->sub->config->group, queue->place, intake->skipped_start,
                             (size_t)(intake->skipped_end - intake->skipped_start), &intake->sample);
}

static void on_progress(void *ctx, int64_t next_offset, int64_t end_offset)
{
    struct queue *queue = ctx;
    if (next_offset > queue->window.position) {
        count_filtered(queue, queue->window.position, next_offset);
        queue->window.position = next_offset;
    }
    queue->window.end_offset = end_offset;
    trouble_set(&queue->intake.trouble, NULL);
    intake_refill(queue);
}

void intake_report_skipped(struct queue *queue, int64_t from, int64_t to, const char *why)
{
    char *detail =
        xprintf("offsets %" PRId64 " to %" PRId64 " were deleted by the broker before they were handled (%s)",
                from, to - 1, why);
    log_error("messages skipped", QUEUE_FIELDS(queue), log_str("detail", detail));
    queue->sub->skipped_offsets += (uint64_t)(to - from);
    watch_notify(queue->sub, queue, NOTICE_OFFSETS_SKIPPED, detail);
    free(detail);
}

/* The broker gives these offsets to other messages. What is unfinished below them must not be passed. */
static void go_back(struct queue *queue, int64_t offset, const char *why)
{
    char *detail =
        xprintf("%s: offsets %" PRId64 " to %" PRId64 " no longer hold what they did, and are read "
                "again; any of the old messages that had not been handled are lost",
                why, offset, queue->window.position - 1);
    log_error("the queue ends before our position", QUEUE_FIELDS(queue), log_str("detail", detail));
    watch_notify(queue->sub, queue, NOTICE_OFFSETS_SKIPPED, detail);
    free(detail);
    queue->sub->skipped_offsets += (uint64_t)(queue->window.position - offset);
    int64_t unfinished = commit_target(queue);
    if (!queue->seeking)
        queue_seek(queue, (struct position){POSITION_OFFSET, unfinished < offset ? unfinished : offset});
}

static void on_moved(void *ctx, int64_t offset, const char *why)
{
    struct queue *queue = ctx;
    if (offset < queue->window.position) {
        go_back(queue, offset, why);
        return;
    }
    if (offset > queue->window.position)
        intake_report_skipped(queue, queue->window.position, offset, why);
    queue->window.position = offset;
    intake_close(queue);
    intake_open(queue);
}

static void on_trouble(void *ctx, enum broker_status status, const char *why)
{
    struct queue *queue = ctx;
    trouble_set(&queue->intake.trouble, why);
}

void intake_open(struct queue *queue)
{
    static const struct stream_events events = {on_message, on_progress, on_moved, on_trouble};
    struct stream_options options = {.place = queue->place,
                                     .offset = queue->window.position,
                                     .member = queue->sub->member,
                                     .group = queue->sub->config->group,
                                     .events = &events,
                                     .ctx = queue};
    task_init(&queue->intake.refill, queue->clock, on_refill, queue);
    if (queue->is_removed) {
        queue->window.end_offset = queue->window.position;
        return;
    }
    queue->intake.stream = queue->broker->ops->open_stream(queue->broker, &options);
    intake_refill(queue);
}

void intake_close(struct queue *queue)
{
    struct intake *intake = &queue->intake;
    if (intake->stream)
        queue->broker->ops->close_stream(intake->stream);
    ration_cancel(&intake->ration);
    broker_cancel(&intake->sample);
    if (queue->sub->next_config)
        key_stats_clear_findings(&queue->sub->keys);
    task_stop(&intake->refill);
    free(intake->trouble);
    *intake = (struct intake){.received = intake->received};
}

/* Slots are free, and messages of other keys may lie beyond those that wait behind a slow one. */
static bool lacks_keys(const struct queue *queue)
{
    return (queue->lanes.order != ORDER_QUEUE || queue->cases.waiting_count) &&
           queue->window.position < queue->window.end_offset && !TAILQ_EMPTY(&queue->sub->free_apps) &&
           TAILQ_EMPTY(&queue->sub->ready) && TAILQ_EMPTY(&queue->lanes.gated);
}

/* A window that lacks keys first grows to the queue's whole share, and then sheds the bodies that wait. */
void intake_tick(struct queue *queue, int64_t now_ms)
{
    struct intake *intake = &queue->intake;
    bool was_deep = intake->deep;
    bool is_clogged = intake->full_since_ms && now_ms - intake->full_since_ms >= CLOGGED_MS;
    ration_tick(&intake->ration, now_ms);
    sample_filtered(queue, now_ms);
    intake->deep = lacks_keys(queue) && (was_deep || queue->window.bytes > prefetch_bytes(queue) / 2);
    if (was_deep && intake->deep && is_clogged && queue->window.body_bytes > ration_share(queue) / 8)
        ration_shed(queue, ration_share(queue) / 4);
    if (intake->full_since_ms || intake->ration.promised || intake->deep != was_deep)
        intake_refill(queue);
}
