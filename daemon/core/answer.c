/* An app's answers, on time and late. app.h declares app_answer(). */
#include "core/failure.h"
#include "core/late_ack.h"
#include "core/queue.h"
#include "core/subscription.h"

#define UNAVAILABLE "the app answered UNAVAILABLE"

/* An app that hands a message straight back must not be given it again in a tight loop. */
enum { NOT_STARTED_REST_MS = 10 };

static bool has_position(const struct delivery *delivery, const struct answer *answer)
{
    return answer->position >= 1 && answer->position <= delivery->count;
}

static size_t acked_count(const struct delivery *delivery, const struct answer *answer)
{
    if (answer->kind == ANSWER_ACK)
        return delivery->count;
    return has_position(delivery, answer) ? answer->position - 1 : 0;
}

static void finish(struct queue *queue, struct item *item, enum verdict verdict)
{
    if (queue->sub->config->dedupe_window_ms && item->payload)
        dedupe_add(queue, &item->payload->message);
    if (item->replay) {
        queue->sub->outcomes[OUTCOME_REPLAYED]++;
        replay_succeeded(queue, item, verdict);
    } else {
        item_free(queue, item);
    }
}

static void ack_items(struct queue *queue, const struct delivery *delivery, size_t count)
{
    struct subscription *sub = queue->sub;
    int64_t unix_ms = clock_unix_ms(queue->clock);
    for (size_t i = 0; i < count; i++) {
        struct item *item = delivery->items[i];
        attempt_record(queue, delivery, item, OUTCOME_ACKED);
        if (!item->replay && item->stored_unix_ms > 0)
            histogram_add(&sub->delay, (unix_ms - item->stored_unix_ms) * 1000);
        finish(queue, item, VERDICT_REPLAYED);
    }
}

static bool warn_if_slow(struct queue *queue, const struct delivery *delivery, int64_t handler_us)
{
    const struct subscription *sub = queue->sub;
    const struct payload *first = delivery->items[0]->payload;
    int64_t slow_ms = sub->config->slow_handler_ms ? sub->config->slow_handler_ms : sub->deadline.ms / 2;
    if (handler_us <= slow_ms * 1000)
        return false;
    log_warning("slow handler", QUEUE_FIELDS(queue), log_span("id", first->message.id),
                log_span("trace_id", subscription_trace_id(sub, first)), log_str("app", delivery->app->name),
                log_int("handler_ms", handler_us / 1000));
    return true;
}

static void on_ack(struct lane *lane, const struct delivery *delivery)
{
    struct subscription *sub = lane->queue->sub;
    int64_t handler_us = clock_now_us(sub->clock) - delivery->started_us;
    histogram_add(&sub->handler_time, handler_us);
    breaker_count(&sub->breaker, warn_if_slow(lane->queue, delivery, handler_us));
    ack_items(lane->queue, delivery, delivery->count);
    lane_review(lane);
}

static void on_refusal(struct lane *lane, const struct delivery *delivery, const struct answer *answer,
                       size_t first)
{
    struct queue *queue = lane->queue;
    failure_hand_back(queue, delivery, first, answer->kind == ANSWER_UNAVAILABLE);
    if (answer->kind == ANSWER_NOT_STARTED && !delivery->app->draining)
        lane_sleep(lane, answer->delay_ms ? failure_capped_delay_ms(answer->delay_ms) : NOT_STARTED_REST_MS);
    failure_review(lane);
    if (answer->kind == ANSWER_UNAVAILABLE) /* last, since it can free the lane */
        outage_open(queue->sub, UNAVAILABLE, answer->reason);
}

static void answer_live(struct delivery *delivery, const struct answer *answer)
{
    struct subscription *sub = delivery->app->sub;
    struct lane *lane = delivery_end(delivery);
    size_t acked = acked_count(delivery, answer);
    if (acked && breaker_ack_closes(&sub->breaker, delivery->probe)) {
        for (size_t i = 0; i < delivery->count; i++)
            delivery->items[i]->strike = 0;
        outage_close(sub);
    }
    if (answer->kind == ANSWER_ACK) {
        on_ack(lane, delivery);
        return;
    }
    ack_items(lane->queue, delivery, acked);
    if (answer->kind == ANSWER_NOT_STARTED || answer->kind == ANSWER_UNAVAILABLE) {
        on_refusal(lane, delivery, answer, acked);
        return;
    }
    struct failure failure = {.reason = answer->kind == ANSWER_REJECT ? REASON_REJECTED : REASON_RETRIES,
                              .detail = answer->reason,
                              .delay_ms = answer->delay_ms,
                              .first = acked,
                              .is_known = has_position(delivery, answer)};
    failure_handle(lane, delivery, &failure);
}

/* Finds again the acked items that have had another attempt since, unless that is still live. */
static void reclaim_items(struct queue *queue, struct delivery *delivery, size_t acked)
{
    struct item *item = TAILQ_FIRST(&queue->window.items);
    for (size_t i = 0; i < acked; i++) {
        const struct trail *trail = &delivery->trails[i];
        if (delivery->items[i])
            continue;
        while (item && item->offset < trail->offset)
            item = TAILQ_NEXT(item, in_window);
        if (!item || item->offset != trail->offset || !item->attempts || item_is_live(item) ||
            !item->payload || hash_span(item->payload->message.id) != trail->id_hash)
            continue;
        if (item->delivery)
            delivery_forget_item(item);
        item->delivery = delivery;
        delivery->items[i] = item;
    }
}

/* The items that still wait in their lane for another attempt. */
static void answer_waiting_items(struct queue *queue, struct delivery *delivery, size_t acked)
{
    struct lane *lane = NULL;
    for (size_t i = 0; i < delivery->count; i++) {
        struct item *item = delivery->items[i];
        if (!item || (item->entry && !item->replay))
            continue;
        if (!item->lane) {
            item->acked = i < acked;
            continue;
        }
        if (lane && lane != item->lane)
            lane_review(lane);
        lane = item->lane;
        if (i >= acked)
            continue;
        history_add(queue, item->payload ? item->payload->message.id : delivery->id, item->offset,
                    OUTCOME_LATE_ACK, delivery->attempt, clock_now_us(queue->clock) - delivery->started_us);
        finish(queue, item, VERDICT_LATE_ACK);
    }
    if (lane)
        lane_review(lane);
}

/* After a rewind, earlier messages of the key are held again. This one must be repeated after them. */
static bool follows_repeat(const struct entry *entry)
{
    const struct entry *earlier = entry_is_untried(entry) ? TAILQ_PREV(entry, entry_list, in_case) : NULL;
    while (earlier && earlier->verdict)
        earlier = TAILQ_PREV(earlier, entry_list, in_case);
    return earlier != NULL;
}

static void close_late(struct queue *queue, const struct delivery *delivery, struct entry *entry)
{
    if (queue->lanes.order != ORDER_NONE && follows_repeat(entry))
        return;
    history_add(queue, entry_id(entry), entry->offset, OUTCOME_LATE_ACK, delivery->attempt,
                clock_now_us(queue->clock) - delivery->started_us);
    cases_decide(queue, entry, VERDICT_LATE_ACK);
}

static void answer_entry(struct queue *queue, const struct delivery *delivery, const struct answer *answer)
{
    struct entry *entry = ledger_find(&queue->journal.ledger, delivery->offset, delivery->id);
    if (!entry || entry->verdict)
        return;
    if (acked_count(delivery, answer)) {
        close_late(queue, delivery, entry);
    } else if (answer->kind == ANSWER_NOT_STARTED && delivery->failed && entry == case_head(entry->owner) &&
               entry->failed_replays == 0 && delivery->attempt == 1) {
        entry->owner->pardoned = true; /* it had been read, but it was innocent */
        cases_review(queue, entry->owner);
    }
}

/* The messages of a batch that timed out are tried alone, and can be in the poison topic by the time it is
 * acked. */
static void answer_later_entries(struct queue *queue, const struct delivery *delivery, size_t acked)
{
    for (size_t i = 1; i < acked; i++) {
        struct entry *entry = ledger_from(&queue->journal.ledger, delivery->trails[i].offset);
        if (entry && !entry->verdict && entry->offset == delivery->trails[i].offset &&
            hash_span(entry_id(entry)) == delivery->trails[i].id_hash)
            close_late(queue, delivery, entry);
    }
}

static void answer_cancelled(struct delivery *delivery, const struct answer *answer)
{
    struct subscription *sub = delivery->app->sub;
    struct place place = {delivery->topic, delivery->queue_name};
    struct queue *queue = subscription_queue(sub, place);
    bool is_ours = queue && queue->phase == PHASE_RUNNING && !queue->voided;
    if (is_ours) {
        reclaim_items(queue, delivery, acked_count(delivery, answer));
        answer_waiting_items(queue, delivery, acked_count(delivery, answer));
        answer_entry(queue, delivery, answer);
        answer_later_entries(queue, delivery, acked_count(delivery, answer));
    }
    if (answer->kind == ANSWER_ACK && delivery->failed && (!is_ours || !queue_has_lease(queue)))
        late_ack_send(sub, place, delivery->offset, delivery->id);
    if (answer->kind == ANSWER_UNAVAILABLE)
        outage_open(sub, UNAVAILABLE, answer->reason);
}

void app_answer(struct app *app, const struct answer *answer)
{
    struct delivery *delivery = delivery_find(app, answer->token);
    if (!delivery)
        return;
    if (delivery->lane) {
        answer_live(delivery, answer);
        delivery_free(delivery);
    } else {
        struct place place = {delivery->topic, delivery->queue_name};
        if (!delivery->handler)
            handlers_forget_presumed(handlers_get_set(app->sub, place), delivery->token);
        answer_cancelled(delivery, answer);
        delivery_free(delivery);
        app_review(app);
    }
}
