/* RULE_RUNNING: two handlers of one key never run together, unless the sidecar that sent the second could not
 * know of the first. The rule reads when handlers start and end, whether or not their deliveries are live. */
#include "sim/history.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    MIN_GRACE_MS = 2000,
    MAX_GRACE_MS = 30000,
    /* From a change in a sidecar's handlers until the queue's owner has read it, with no fault. */
    PROPAGATION_MS = 2000,
    /* A report is trusted for 30 s and renewed every 10 s, so it outlasts the start of a fault by this long.
     */
    REPORT_REMAINDER_MS = 20000 - PROPAGATION_MS,
    /* After a network fault, a lost long poll times out and is repeated within this time. */
    RECOVERY_MS = 20000,
};

void running_on_impair(struct checker *checker, const struct event *event)
{
    struct sidecar_history *sidecar = history_sidecar(checker, event->sidecar);
    if (event->ms > sidecar->impaired_until_ms)
        sidecar->impaired_from_ms = event->ms;
    if (event->what)
        sidecar->impaired_from_ms = MIN(sidecar->impaired_from_ms, event->ms - REPORT_REMAINDER_MS);
    sidecar->impaired_until_ms = MAX(sidecar->impaired_until_ms, event->until + RECOVERY_MS);
}

/* Whether faults of the writer or the reader can have left the reader with no valid report of the handler. */
static bool may_lack_report(struct checker *checker, const struct handler_history *handler, int64_t reader,
                            int64_t ms)
{
    const int64_t numbers[] = {handler->sidecar, reader};
    int64_t from_ms = INT64_MAX, until_ms = INT64_MIN;
    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++) {
        const struct sidecar_history *sidecar = history_sidecar(checker, numbers[i]);
        if (sidecar->impaired_until_ms < ms - REPORT_REMAINDER_MS)
            continue;
        from_ms = MIN(from_ms, sidecar->impaired_from_ms);
        until_ms = MAX(until_ms, sidecar->impaired_until_ms);
    }
    return ms <= until_ms &&
           (handler->reported_ms > from_ms - PROPAGATION_MS || ms >= from_ms + REPORT_REMAINDER_MS);
}

/* Whether the sidecar that sends `event` must assume that the handler still runs. */
static bool must_wait_for(struct checker *checker, const struct event *event,
                          const struct handler_history *handler)
{
    /* From outside, the order of events is certain only on one connection. */
    if (!checker->settings.exact)
        return handler->connection == event->app;
    if (!handler->connection && event->ms >= handler->grace_until_ms)
        return false;
    return handler->sidecar == event->sidecar ||
           (event->ms >= handler->visible_ms &&
            !may_lack_report(checker, handler, event->sidecar, event->ms));
}

/* Keys that come from different `key` settings cannot be compared. */
static bool shares_key(const struct queue_history *queue, const struct event *event,
                       const struct delivery *other)
{
    int64_t key = queue->stories[event->offset].key;
    if (!key || event->what == ORDER_NONE ||
        (other->event.key_setting && other->event.key_setting != event->key_setting))
        return false;
    for (size_t i = 0; i < other->count; i++)
        if (queue->stories[other->offsets[i]].key == key)
            return true;
    return false;
}

void running_on_deliver(struct checker *checker, const struct event *event, struct delivery *delivery)
{
    struct queue_history *queue = &checker->queues[event->queue];
    struct handler_history *handler = &delivery->handler;
    if (delivery->count == 1)
        *handler = (struct handler_history){
            .connection = event->app, .sidecar = event->sidecar, .reported_ms = INT64_MAX};
    if (!delivery->event.key_setting)
        delivery->event.key_setting = event->key_setting;
    const struct delivery *other;
    TAILQ_FOREACH (other, &queue->open, link)
        if (other != delivery && other->handler.state != RUN_ENDED &&
            (history_delivery_has_offset(other, event->offset) || shares_key(queue, event, other)) &&
            must_wait_for(checker, event, &other->handler))
            ARRAY_PUSH(handler->conflicts, handler->conflict_count) = other;
}

static bool has_conflict(const struct delivery *later, const struct delivery *earlier)
{
    for (size_t i = 0; i < later->handler.conflict_count; i++)
        if (later->handler.conflicts[i] == earlier)
            return true;
    return false;
}

/* A frozen app can start the earlier delivery's handler after the later one's. */
static void check_start(struct checker *checker, const struct event *event, const struct delivery *delivery)
{
    const struct delivery *other;
    TAILQ_FOREACH (other, &checker->queues[delivery->event.queue].open, link)
        if (other->handler.state == RUN_STARTED &&
            (has_conflict(delivery, other) || has_conflict(other, delivery)))
            history_breach(checker, RULE_RUNNING, event,
                           "offset %" PRId64 " starts while app %" PRId64 " runs token %" PRId64
                           " for offset %" PRId64,
                           delivery->offsets[0], other->name.app, other->name.token, other->offsets[0]);
}

/* From now on the sidecar may hold the delivery's messages and keys, although none of them has failed. */
static void record_cancellation(struct checker *checker, const struct delivery *delivery)
{
    for (size_t i = 0; i < delivery->count; i++) {
        struct story *story = &checker->queues[delivery->event.queue].stories[delivery->offsets[i]];
        story->had_cancelled_handler = true;
        if (story->key_history)
            story->key_history->had_cancelled_handler = story->key_history->may_be_held = true;
    }
}

static void record_report(const struct event *event, struct handler_history *handler)
{
    /* A new process gives all its apps time to reconnect before it replaces its predecessor's report. */
    int64_t reported_ms = event->ms + (event->sidecar == handler->sidecar ? 0 : MIN_GRACE_MS);
    if (reported_ms + PROPAGATION_MS > handler->grace_until_ms)
        handler->visible_ms = reported_ms + PROPAGATION_MS;
    handler->connection = event->count;
    handler->sidecar = event->sidecar;
    handler->reported_ms = reported_ms;
}

void running_on_event(struct checker *checker, const struct event *event, struct delivery *delivery)
{
    struct handler_history *handler = &delivery->handler;
    switch (event->kind) {
    case EVENT_READ:
        handler->will_report = event->what == APP_REPORTS_RUNNING;
        handler->state = event->late || delivery->event.late ? RUN_ENDED : RUN_STARTED;
        if (handler->state == RUN_STARTED)
            check_start(checker, event, delivery);
        break;
    case EVENT_CANCEL:
        handler->reported_ms = event->ms;
        record_cancellation(checker, delivery);
        break;
    case EVENT_HANG_UP:
        handler->connection = 0;
        if (handler->will_report)
            handler->grace_until_ms =
                event->ms + MIN(MAX(checker->settings.deadline, MIN_GRACE_MS), MAX_GRACE_MS);
        record_cancellation(checker, delivery);
        break;
    case EVENT_REPORT:
        record_report(event, handler);
        break;
    case EVENT_ANSWER:
    case EVENT_EXIT:
        handler->state = RUN_ENDED;
        break;
    default:
        break;
    }
}
