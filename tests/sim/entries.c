/* The rules about entries that the state topic records: they hold their keys across changes of queue count
 * and of settings, and a dropped one stays dropped. */
#include "sim/history.h"

#include <inttypes.h>
#include <sys/param.h>

/* With no fault, a sidecar has listed the topic and read another queue's new records within this time. */
enum { POLL_DELAY_MS = 6000 };

/* An owner that has worked under a queue count has recorded it, so that later owners can notice a change. */
static void observe_queue_count(struct checker *checker, const struct event *event)
{
    checker->is_count_observed |=
        event->sidecar && event->ms > history_sidecar(checker, event->sidecar)->impaired_until_ms &&
        (checker->resized_ms < 0 || event->ms >= checker->resized_ms + POLL_DELAY_MS);
}

static void set_open(struct queue_history *queue, struct entry_history *entry, bool is_open)
{
    queue->open_entry_count += (size_t)(is_open - entry->is_open);
    entry->is_open = is_open;
}

static void record_verdict(const struct event *event, struct story *story)
{
    struct entry_history *entry = &story->entry;
    if (event->what == VERDICT_DROPPED || event->what == VERDICT_EXPIRED) {
        if (!entry->is_dropped) {
            entry->dropped_epoch = event->epoch;
            entry->dropped_owner = 0;
        }
        if (event->sidecar)
            entry->dropped_owner = event->sidecar;
        entry->is_dropped = true;
    } else if (event->sidecar && (story->acked || event->what != VERDICT_LATE_ACK)) {
        entry->is_dropped = false; /* the owner had closed it before it read the drop */
    }
}

void entries_on_record(struct checker *checker, const struct event *event)
{
    struct queue_history *queue = &checker->queues[event->queue];
    struct story *story = &queue->stories[event->offset];
    struct entry_history *entry = &story->entry;
    if (event->kind == EVENT_CLOSE) {
        record_verdict(event, story);
    } else {
        if (!entry->is_open) {
            entry->opened_ms = event->ms;
            entry->opened_epoch = event->epoch;
        }
        entry->source = event->source;
        entry->key_setting = event->key_setting;
        entry->owner = event->sidecar;
        if (!event->sidecar) { /* a command reopens it */
            entry->is_dropped = false;
            entry->is_reopened = true;
            story->settled_by = nullptr;
        }
    }
    set_open(queue, entry, event->kind == EVENT_OPEN);
    observe_queue_count(checker, event);
}

void entries_on_forget(struct checker *checker, const struct event *event)
{
    struct queue_history *queue = &checker->queues[event->queue];
    for (size_t i = 0; i < queue->count; i++) {
        struct story *story = &queue->stories[i];
        story->entry.is_dropped &= !event->what && story->entry.dropped_owner;
        if (event->what) {
            story->optional |= story->copied;
            set_open(queue, &story->entry, false);
        }
    }
}

/* A removed queue cannot be read, so only its open entries must still be delivered. */
void entries_on_resize(struct checker *checker, const struct event *event)
{
    checker->resized_ms = event->ms;
    checker->resized_count = event->count;
    if (!checker->observed_counts)
        checker->detectable_ms = event->ms;
    checker->observed_counts |= (uint64_t)checker->is_count_observed << event->limit;
    checker->is_count_observed = false;
    for (int64_t index = MIN(event->count, event->limit); index < MAX(event->count, event->limit); index++) {
        struct queue_history *queue = &checker->queues[index];
        bool is_removed = index >= event->count;
        if (!is_removed && !queue->is_removed)
            queue->created_ms = event->ms;
        queue->is_removed = is_removed;
        for (size_t i = 0; is_removed && i < queue->count; i++)
            queue->stories[i].optional |= !queue->stories[i].entry.is_open;
    }
}

static bool is_pending(const struct checker *checker, const struct story *story, int64_t ms)
{
    return story->entry.is_open && !story_is_finished(story) && !history_may_have_expired(checker, story, ms);
}

static void check_dropped(struct checker *checker, const struct event *event)
{
    const struct entry_history *entry = &checker->queues[event->queue].stories[event->offset].entry;
    if (entry->is_dropped && (event->epoch > entry->dropped_epoch || event->sidecar == entry->dropped_owner))
        history_breach(checker, RULE_DROPPED, event, "the state topic records it as dropped");
}

static bool is_different(int64_t setting, int64_t other)
{
    return setting && other && setting != other;
}

static void check_settings(struct checker *checker, const struct event *event)
{
    const struct queue_history *queue = &checker->queues[event->queue];
    for (size_t i = 0; queue->open_entry_count && i < queue->count; i++) {
        const struct story *story = &queue->stories[i];
        if (!is_pending(checker, story, event->ms))
            continue;
        /* A reopened message has the key that it was dropped with. */
        if (is_different(story->entry.key_setting, event->key_setting) &&
            !queue->stories[event->offset].entry.is_reopened)
            history_breach(checker, RULE_SETTINGS, event, "offset %zu is open under another key setting", i);
        /* A record that lands after the takeover is for a message that the source still brings. */
        if (is_different(story->entry.source, event->source) && story->entry.opened_epoch < event->epoch)
            history_breach(checker, RULE_SETTINGS, event,
                           "offset %zu is open under another group or poison_topic", i);
    }
}

/* Whether the sidecar that sends `event` must know of `earlier`, which is open on queue `index`. */
static bool must_know_entry(struct checker *checker, const struct event *event, const struct story *earlier,
                            size_t index)
{
    const struct queue_history *queue = &checker->queues[event->queue];
    const struct sidecar_history *sidecar = history_sidecar(checker, event->sidecar);
    bool is_local = earlier->entry.owner == event->sidecar && event->ms < sidecar->lease_until[index];
    int64_t since_ms = MAX(queue->stories[event->offset].resized_ms, is_local ? 0 : earlier->entry.opened_ms);
    since_ms = MAX(since_ms, checker->detectable_ms);
    /* A sidecar delivers although it cannot read another queue's state, for a fault or for lack of memory. */
    bool may_have_missed_it =
        event->ms <= sidecar->impaired_until_ms &&
        sidecar->impaired_from_ms < MAX(since_ms, sidecar->lease_from[event->queue]) + POLL_DELAY_MS;
    if (may_have_missed_it || (!is_local && checker->settings.what))
        return false;
    return (queue->created_ms > earlier->entry.opened_ms && queue->created_ms >= checker->detectable_ms) ||
           event->ms >= since_ms + POLL_DELAY_MS;
}

static void check_moved_key(struct checker *checker, const struct event *event)
{
    const struct story *story = &checker->queues[event->queue].stories[event->offset];
    if (!story->key || story->resized_ms < 0 || event->what == ORDER_NONE ||
        checker->settings.policy == AFTER_POISON_CONTINUE)
        return;
    if (!(checker->observed_counts & ~(UINT64_C(1) << checker->resized_count)) ||
        checker->max_skew_ms > HISTORY_MAX_SKEW_MS)
        return;
    for (size_t index = 0; index < checker->queue_count; index++) {
        const struct queue_history *queue = &checker->queues[index];
        for (size_t i = 0; index != (size_t)event->queue && queue->open_entry_count && i < queue->count;
             i++) {
            const struct story *earlier = &queue->stories[i];
            if (earlier->key == story->key && earlier->produced_ms < story->produced_ms &&
                earlier->entry.key_setting == event->key_setting && earlier->entry.source == event->source &&
                is_pending(checker, earlier, event->ms) && must_know_entry(checker, event, earlier, index))
                history_breach(checker, RULE_MOVED_KEY, event, "it passes offset %zu of queue %zu", i, index);
        }
    }
}

void entries_on_deliver(struct checker *checker, const struct event *event)
{
    observe_queue_count(checker, event);
    check_dropped(checker, event);
    check_settings(checker, event);
    check_moved_key(checker, event);
}
