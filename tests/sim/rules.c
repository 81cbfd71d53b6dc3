#include "sim/history.h"

#include <inttypes.h>

enum {
    SILENCE_MS = 25000,
    MAX_QUOTA = 8,
    AUTO_MIN_FAILURES = 5,
    AUTO_MAX_FAILURES = 200,
    CRASH_LIMIT = 3,
    /* Seen from outside, on a busy machine, a Cancel or a reload may be this late. */
    SLACK_MS = 10000,
};

static bool is_live(const struct delivery *delivery, int64_t ms)
{
    /* A handler may run on after its connection has ended. */
    return !delivery->answered && !delivery->cancelled && !delivery->event.late &&
           ms < delivery->event.until && (delivery->read || !delivery->hung_up);
}

bool history_delivery_has_offset(const struct delivery *delivery, int64_t offset)
{
    for (size_t i = 0; i < delivery->count; i++)
        if (delivery->offsets[i] == offset)
            return true;
    return false;
}

/* While the order is being changed, two deliveries are held to the weaker of their two. Each `key` setting
 * has its own lane for messages with no key. */
static bool shares_lane(const struct queue_history *queue, const struct event *event,
                        const struct delivery *other)
{
    int64_t key = queue->stories[event->offset].key;
    int64_t order = event->what > other->event.what ? event->what : other->event.what;
    for (size_t i = 0; order == ORDER_KEY && i < other->count; i++)
        if (queue->stories[other->offsets[i]].key == key &&
            (key || other->event.key_setting == event->key_setting))
            return true;
    return order == ORDER_QUEUE || history_delivery_has_offset(other, event->offset);
}

/* Whether the sidecar that makes this delivery knows how the other stands. From outside that is sure only on
 * one connection, where it holds a replay back until it has read the answer. */
static bool is_known(const struct checker *checker, const struct event *event, const struct delivery *other)
{
    return other->event.epoch == event->epoch && (checker->settings.exact || other->name.app == event->app);
}

static void check_overlap(struct checker *checker, const struct event *event, const struct delivery *delivery)
{
    struct queue_history *queue = &checker->queues[event->queue];
    const struct delivery *other;
    TAILQ_FOREACH (other, &queue->open, link) {
        if (other == delivery)
            continue;
        if (is_live(other, event->ms) && shares_lane(queue, event, other))
            history_breach(checker, RULE_OVERLAP, event, "app %" PRId64 " still has offset %" PRId64,
                           other->name.app, other->offsets[0]);
        if (event->replay && other->timed_out && other->answers_cancelled && !other->hung_up &&
            is_known(checker, event, other) && history_delivery_has_offset(other, event->offset))
            history_breach(checker, RULE_LATE_ACK, event, "app %" PRId64 " is still running it",
                           other->name.app);
    }
}

static void check_queue_order(struct checker *checker, const struct event *event,
                              const struct delivery *delivery)
{
    struct queue_history *queue = &checker->queues[event->queue];
    /* A diverted message leaves its lane before its copy is stored, which cannot be seen from here. */
    if (event->what != ORDER_QUEUE || event->replay || checker->settings.diverts)
        return;
    history_advance(queue);
    int64_t first = checker->settings.policy == AFTER_POISON_HALT ? queue->finished : queue->passed;
    if (first < event->offset && !history_delivery_has_offset(delivery, first))
        history_breach(checker, RULE_ORDER, event, "it passes offset %" PRId64, first);
}

/* Acked once, but now being run again by the same owner. */
static bool is_running_again(const struct story *story, const struct event *event)
{
    const struct delivery *last = story->last;
    return last && last->event.epoch == event->epoch && !story->acked_late && !story->optional &&
           !(last->answered && (last->answer.what == ANSWER_ACK || last->answer.count));
}

bool history_may_have_expired(const struct checker *checker, const struct story *story, int64_t ms)
{
    return checker->settings.expiry && story->copied && story->tried_ms >= 0 &&
           (checker->has_stepped || ms - story->tried_ms >= checker->settings.expiry);
}

static void check_key_order(struct checker *checker, const struct event *event,
                            const struct delivery *delivery)
{
    const struct story *stories = checker->queues[event->queue].stories;
    bool holds = checker->settings.policy != AFTER_POISON_CONTINUE && stories[event->offset].key;
    if (event->what == ORDER_NONE || (!holds && (event->replay || checker->settings.diverts)))
        return;
    bool steady = checker->settings.exact && checker->rewinding_until < 0;
    for (int64_t at = stories[event->offset].previous; at >= 0; at = stories[at].previous) {
        const struct story *earlier = &stories[at];
        /* A message with no key leaves its lane as soon as it is held, before its copy is stored. */
        if (!earlier->key && earlier->had_cancelled_handler)
            continue;
        /* The next of a case may start before the expiry of its head is on record. */
        if (earlier->optional || history_delivery_has_offset(delivery, at) || (earlier->copied && !holds) ||
            history_may_have_expired(checker, earlier, event->ms))
            continue;
        if (!earlier->acked || (steady && is_running_again(earlier, event)))
            history_breach(checker, RULE_KEY_ORDER, event, "it passes offset %" PRId64 " of its key", at);
        return;
    }
}

static void check_repeat(struct checker *checker, const struct event *event)
{
    const struct story *story = &checker->queues[event->queue].stories[event->offset];
    const struct delivery *before = story->settled_by;
    if (!before || checker->rewinding_until >= before->event.ms)
        return;
    bool same_owner = before->event.epoch == event->epoch;
    bool undisturbed = checker->unclean_until < before->event.ms;
    /* A change of order reads the queue anew, and then a late ack can only close an entry. */
    bool reread =
        history_sidecar(checker, event->sidecar)->reordered_ms + (checker->settings.exact ? 0 : SLACK_MS) >=
        before->event.ms;
    if (before->timed_out && event->replay && !reread && is_known(checker, event, before))
        history_breach(checker, RULE_LATE_ACK, event, "it was acked late at %" PRId64, story->settled_ms);
    if (!before->timed_out && (undisturbed || (same_owner && checker->settings.exact)))
        history_breach(checker, RULE_REPEAT, event, "it was acked at %" PRId64, story->settled_ms);
}

void rules_on_deliver(struct checker *checker, const struct event *event, const struct delivery *delivery)
{
    const struct queue_history *queue = &checker->queues[event->queue];
    if (queue->stories[event->offset].nature == NATURE_FILTERED)
        history_breach(checker, RULE_ORDER, event, "the filter excludes it");
    if (event->epoch < queue->epoch)
        history_breach(checker, RULE_LEASE, event, "the owner of epoch %" PRId64 " has begun", queue->epoch);
    rules_on_write(checker, event);
    check_overlap(checker, event, delivery);
    check_queue_order(checker, event, delivery);
    check_key_order(checker, event, delivery);
    check_repeat(checker, event);
}

void rules_on_open_delivery(struct checker *checker, const struct event *event,
                            const struct delivery *delivery)
{
    if (delivery->cancelled || delivery->heard || delivery->hung_up || delivery->event.late)
        return;
    int64_t due_ms = history_sidecar(checker, delivery->event.sidecar)->frozen_until;
    if (due_ms < delivery->event.until)
        due_ms = delivery->event.until;
    if (!checker->settings.exact)
        due_ms = (due_ms > checker->unclean_until ? due_ms : checker->unclean_until) + SLACK_MS;
    if (event->ms > due_ms + 1)
        history_breach(checker, RULE_DEADLINE, event, "token %" PRId64 " was due at %" PRId64,
                       delivery->name.token, due_ms);
}

void rules_on_write(struct checker *checker, const struct event *event)
{
    int64_t until_ms = history_sidecar(checker, event->sidecar)->lease_until[event->queue];
    if ((event->sent ? event->sent : event->ms) >= until_ms)
        history_breach(checker, RULE_LEASE, event, "its lease ended at %" PRId64, until_ms);
}

static bool has_earned(const struct checker *checker, const struct story *story, enum reason reason)
{
    switch (reason) {
    case REASON_HELD:
        if (story->had_cancelled_handler || (story->key_history && story->key_history->had_cancelled_handler))
            return true;
        return checker->settings.policy != AFTER_POISON_CONTINUE && story->key_history &&
               (story->previous >= 0 || story->resized_ms >= 0 ||
                (checker->resized_ms >= 0 && checker->max_skew_ms > HISTORY_MAX_SKEW_MS));
    case REASON_DEADLINE:
        return story->timeouts > 0;
    case REASON_REJECTED:
        return story->rejections > 0;
    case REASON_RETRIES:
        return story->failures > (checker->may_probe ? 0 : checker->settings.count);
    case REASON_CRASH:
        return story->crashes >= (checker->may_probe ? 1 : CRASH_LIMIT);
    case REASON_UNDECODABLE:
        return story->nature == NATURE_UNDECODABLE;
    case REASON_SIDELINED:
        return story->nature == NATURE_SIDELINED;
    default:
        return checker->settings.diverts;
    }
}

/* The first few, and then a quota for each time that the breaker has been open. An ack for work from before
 * it opened does not close it, so after any ack the quota may be at its highest already. */
static int64_t strikes_allowed(const struct checker *checker, const struct sidecar_history *sidecar,
                               int64_t ms)
{
    int64_t limit = checker->settings.limit;
    if (limit == EVENT_AUTO) /* it learns from acks */
        limit = sidecar->healthy_ms ? AUTO_MAX_FAILURES : AUTO_MIN_FAILURES;
    int64_t allowed = limit - 1 + (sidecar->healthy_ms ? MAX_QUOTA : 0);
    for (int64_t round = 0; round < (ms - sidecar->healthy_ms) / checker->settings.until; round++)
        allowed += round < 3 && !sidecar->healthy_ms ? 1 << round : MAX_QUOTA;
    return allowed;
}

void rules_on_copy(struct checker *checker, const struct event *event)
{
    const struct story *story = &checker->queues[event->queue].stories[event->offset];
    enum reason reason = (enum reason)event->what;
    if (story->copied)
        return; /* written again, perhaps after it has failed as a follower */
    if (!has_earned(checker, story, reason))
        history_breach(checker, RULE_INNOCENCE, event,
                       "it has %" PRId64 " failures, %" PRId64 " time-outs and %" PRId64 " crashes",
                       story->failures, story->timeouts, story->crashes);

    bool is_strike = reason == REASON_DEADLINE || reason == REASON_RETRIES || reason == REASON_CRASH;
    if (!is_strike || !checker->settings.limit || !story->last)
        return;
    struct sidecar_history *sidecar = history_sidecar(checker, story->last->event.sidecar);
    if (story->last->event.ms <= sidecar->healthy_ms ||
        (event->sidecar && event->sidecar != story->last->event.sidecar))
        return;
    if (++sidecar->strikes > strikes_allowed(checker, sidecar, event->ms))
        history_breach(checker, RULE_OUTAGE, event, "%" PRId64 " poisoned with no ack since %" PRId64,
                       sidecar->strikes, sidecar->healthy_ms);
}

void rules_on_expire(struct checker *checker, const struct event *event)
{
    const struct story *story = &checker->queues[event->queue].stories[event->offset];
    if (!history_may_have_expired(checker, story, event->ms))
        history_breach(checker, RULE_EXPIRY, event, "it was first tried at %" PRId64, story->tried_ms);
}

void rules_on_commit(struct checker *checker, const struct event *event)
{
    struct queue_history *queue = &checker->queues[event->queue];
    history_advance(queue);
    if (event->offset > queue->settled)
        history_breach(checker, RULE_COMMIT, event, "offset %" PRId64 " is not settled", queue->settled);
}

void rules_on_memory(struct checker *checker, const struct event *event)
{
    if (event->count > event->limit)
        history_breach(checker, RULE_MEMORY, event, "over the bound");
}

void rules_on_status(struct checker *checker, const struct event *event)
{
    struct queue_history *queue = &checker->queues[event->queue];
    history_advance(queue);
    bool was_unowned = event->ms - queue->reported_ms > SILENCE_MS / 2;
    queue->reported_ms = event->ms;
    if (event->what || was_unowned || queue->settled == (int64_t)queue->count)
        queue->active_ms = event->ms;
    int64_t since_ms = queue->active_ms > checker->unclean_until ? queue->active_ms : checker->unclean_until;
    if (event->ms - since_ms > SILENCE_MS)
        history_breach(checker, RULE_SILENCE, event, "offset %" PRId64 " has waited since %" PRId64,
                       queue->settled, since_ms);
}

void rules_on_end(struct checker *checker, const struct event *event)
{
    for (size_t i = 0; i < checker->queue_count; i++) {
        struct queue_history *queue = &checker->queues[i];
        const struct delivery *delivery;
        TAILQ_FOREACH (delivery, &queue->open, link)
            rules_on_open_delivery(checker, event, delivery);
        history_advance(queue);
        if (queue->finished < (int64_t)queue->count)
            history_breach(checker, RULE_LOSS, event, "offset %" PRId64 " of queue %zu was never acked",
                           queue->finished, i);
        else if (queue->committed < (int64_t)queue->count && !queue->is_removed)
            history_breach(checker, RULE_LOSS, event, "queue %zu is committed only to %" PRId64, i,
                           queue->committed);
    }
    if (event->count)
        history_breach(checker, RULE_LOSS, event, "cases are still open");
}
