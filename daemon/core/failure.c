#include "core/failure.h"

#include "core/queue.h"
#include "core/subscription.h"

enum { CRASH_LIMIT = 3 };

void attempt_record(struct queue *queue, const struct delivery *delivery, const struct item *item,
                    enum outcome outcome)
{
    int64_t handler_us = clock_now_us(queue->clock) - delivery->started_us;
    history_add(queue, item->payload->message.id, item->offset, outcome, item->attempts, handler_us);
    if (!queue->broker->ops->trace || outcome == OUTCOME_HANDED_BACK)
        return;
    struct trace_record record = {.message = &item->payload->message,
                                  .started_unix_ms = clock_unix_ms(queue->clock) - handler_us / 1000,
                                  .duration_ms = handler_us / 1000,
                                  .attempt = item->attempts,
                                  .result = outcome == OUTCOME_ACKED       ? TRACE_SUCCESS
                                            : outcome == OUTCOME_TIMED_OUT ? TRACE_TIMEOUT
                                                                           : TRACE_FAILED};
    queue->broker->ops->trace(queue->sub->member, &record);
}

void failure_hand_back(struct queue *queue, const struct delivery *delivery, size_t first, bool started)
{
    for (size_t i = first; i < delivery->count; i++) {
        attempt_record(queue, delivery, delivery->items[i], OUTCOME_HANDED_BACK);
        delivery->items[i]->attempts -= !started;
    }
}

void failure_review(struct lane *lane)
{
    struct item *replay = lane->replay;
    if (replay && replay->entry->verdict)
        replay_succeeded(lane->queue, replay, replay->entry->verdict);
    lane_review(lane);
}

static int64_t retry_delay_ms(const struct subscription_config *config, uint32_t failures, uint32_t asked_ms)
{
    int64_t delay_ms = config->retry_delay_ms;
    if (asked_ms)
        return failure_capped_delay_ms(asked_ms);
    for (uint32_t i = 1; i < failures && delay_ms && delay_ms < config->retry_delay_max_ms; i++)
        delay_ms = delay_ms * 2 < config->retry_delay_max_ms ? delay_ms * 2 : config->retry_delay_max_ms;
    return delay_ms;
}

/* A probe gets one attempt until the breaker closes, and so does the replay of a message that has failed. */
static bool has_more_attempts(const struct subscription *sub, const struct delivery *delivery,
                              struct item *item, enum reason reason)
{
    item->failures += reason == REASON_RETRIES;
    item->crashes += reason == REASON_CRASH && item->crashes < UINT8_MAX;
    bool is_probe = delivery->probe && sub->breaker.state != BREAKER_CLOSED;
    if (is_probe || (item->replay && !entry_is_untried(item->entry)))
        return false;
    if (reason == REASON_CRASH)
        return item->crashes < CRASH_LIMIT;
    return reason == REASON_RETRIES && item->failures <= sub->config->retries;
}

static void give_up(struct queue *queue, const struct delivery *delivery, struct item *item,
                    const struct failure *failure)
{
    struct subscription *sub = queue->sub;
    bool rejected = failure->reason == REASON_REJECTED;
    if (item->replay) {
        /* A diverted stream leaves only replays to probe with, so there one must be able to open the breaker.
         */
        bool reopens = delivery->probe && !rejected && item->entry->reason == REASON_BREAKER;
        replays_rest(item->lane, (clock_now_us(sub->clock) - delivery->started_us) / 1000);
        replay_failed(queue, item, failure->reason, failure->detail,
                      rejected || sub->breaker.state == BREAKER_CLOSED);
        if (reopens)
            outage_open(sub, "a diverted message failed", failure->detail);
    } else if (rejected) {
        cases_poison(queue, item, failure->reason, failure->detail);
    } else {
        outage_strike(queue, item, failure->reason, failure->detail, delivery->probe);
    }
}

static void fail_item(struct lane *lane, const struct delivery *delivery, struct item *item,
                      const struct failure *failure)
{
    struct queue *queue = lane->queue;
    const struct subscription_config *config = queue->sub->config;
    attempt_record(queue, delivery, item,
                   failure->reason == REASON_DEADLINE   ? OUTCOME_TIMED_OUT
                   : failure->reason == REASON_REJECTED ? OUTCOME_REJECTED
                                                        : OUTCOME_RETRIED);
    item->suspect = failure->reason == REASON_CRASH;
    if (!has_more_attempts(queue->sub, delivery, item, failure->reason)) {
        give_up(queue, delivery, item, failure);
    } else if (failure->reason == REASON_RETRIES) {
        log_info("message will be retried", QUEUE_FIELDS(queue), log_span("id", item->payload->message.id),
                 log_span("trace_id", subscription_trace_id(queue->sub, item->payload)),
                 log_int("attempt", item->attempts), log_span("detail", failure->detail));
        lane->replayed_last = !item->replay; /* the same message goes next */
        lane_sleep(lane, retry_delay_ms(config, item->failures, failure->delay_ms));
    }
}

/* Nobody knows which message of the batch is at fault, so each is tried alone. */
static void split(struct lane *lane, const struct delivery *delivery, const struct failure *failure)
{
    for (size_t i = failure->first; i < delivery->count; i++)
        delivery->items[i]->alone = true;
    failure_hand_back(lane->queue, delivery, failure->first, true);
}

void failure_handle(struct lane *lane, const struct delivery *delivery, const struct failure *failure)
{
    struct subscription *sub = lane->queue->sub;
    histogram_add(&sub->handler_time, clock_now_us(sub->clock) - delivery->started_us);
    breaker_count(&sub->breaker, failure->reason != REASON_REJECTED);
    if (failure->is_known || delivery->count - failure->first == 1) {
        failure_hand_back(lane->queue, delivery, failure->first + 1, false);
        fail_item(lane, delivery, delivery->items[failure->first], failure);
    } else {
        split(lane, delivery, failure);
    }
    failure_review(lane);
}
