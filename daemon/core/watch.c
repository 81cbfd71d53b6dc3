#include "core/watch.h"

#include "base/text.h"
#include "core/delivery.h"
#include "core/queue.h"
#include "core/subscription.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MOVING_MS = 1000,   /* a queue that settled a message this recently is moving */
    LOG_AFTER_MS = 500, /* shorter waits are part of normal work */
    LOG_AGAIN_MS = 10000,
    BEHIND_MS = 5000,
    SUBSCRIPTION_STALLED_MS = 30000,
    COMMITS_FAILING_MS = 3000,
};

__attribute__((format(printf, 3, 4))) static enum wait because(struct reason_text *detail, enum wait wait,
                                                               const char *format, ...)
{
    if (detail) {
        va_list args;
        va_start(args, format);
        (void)vsnprintf(detail->text, sizeof detail->text, format, args);
        va_end(args);
    }
    return wait;
}

static enum wait explain_gate(const struct queue *queue, enum wait gate, struct reason_text *detail)
{
    const char *state = queue->recovery.error ? queue->recovery.error : journal_trouble(&queue->journal);
    const char *conflict = queue->phase == PHASE_STARTING
                               ? source_check_find_conflict(queue->sub->check, queue->place.queue)
                               : NULL;
    switch (gate) {
    case WAIT_NO_LEASE:
        return because(detail, gate, "%s",
                       queue->refusal ? queue->refusal : "waiting for the broker to grant it");
    case WAIT_STARTING:
        if (queue->journal.starved)
            return because(detail, WAIT_MEMORY, "its open cases do not fit; raise buffer_memory");
        if (conflict)
            return because(detail, WAIT_HALTED, "%s", conflict);
        if (state)
            return because(detail, WAIT_POISON_WRITE, "%s", state);
        if (queue->lookup_trouble || queue->committer.trouble)
            return because(detail, WAIT_BROKER, "%s",
                           queue->lookup_trouble ? queue->lookup_trouble : queue->committer.trouble);
        return because(detail, gate, "reading its offset and open cases");
    case WAIT_QUIET:
        return because(detail, gate, "a handler from before it was taken over may still be running");
    case WAIT_PAUSED:
        return because(detail, gate, "by an operator; `mq-sidecar resume` ends it");
    case WAIT_POISON_WRITE:
        return because(detail, gate, "%s", queue->copier.trouble ? queue->copier.trouble : state);
    default:
        return because(detail, gate, "%s",
                       queue->releasing ? "draining, to hand it over" : "draining, to read it anew");
    }
}

static enum wait explain_halt(struct queue *queue, const struct entry *entry, struct reason_text *detail)
{
    char *id = text_printable(entry_id(entry), 128);
    because(detail, WAIT_HALTED, "until the case of %s closes%s", id,
            queue->sub->config->after_poison == AFTER_POISON_HALT
                ? ""
                : "; hold-key acts as halt while the group has members that are not sidecars");
    free(id);
    return WAIT_HALTED;
}

static enum wait explain_ready(const struct subscription *sub, struct reason_text *detail)
{
    if (TAILQ_EMPTY(&sub->apps))
        return because(detail, WAIT_NO_APP, "no app is connected");
    if (timer_is_set(&sub->pace.refilled))
        return because(detail, WAIT_RATE, "%lld a second", (long long)sub->config->rate_limit);
    return because(detail, WAIT_SLOTS, "every slot is busy, stuck or draining");
}

static enum wait explain_item(struct queue *queue, const struct item *item, struct reason_text *detail)
{
    if (!item->lane)
        return item->entry ? because(detail, WAIT_POISON_WRITE, "storing a held message")
                           : because(detail, WAIT_HANDLER, "its key's case is being replayed first");
    switch (item->lane->state) {
    case LANE_LIVE:
        return because(detail, WAIT_HANDLER, "the app has not answered yet");
    case LANE_SLEEPING:
        return because(detail, WAIT_RETRY, "the message failed, and will be tried again");
    case LANE_BLOCKED:
        return item->payload && !handlers_find_conflict(queue, item->offset, item->payload->key)
                   ? because(detail, WAIT_HALTED, "until its key's case on another queue closes")
                   : because(detail, WAIT_QUIET, "a cancelled handler of its key may still be running");
    case LANE_STORING:
        return because(detail, WAIT_POISON_WRITE, "storing a poisoned message");
    case LANE_LOADING:
        return queue->loader.ration.wanted
                   ? because(detail, WAIT_MEMORY, "waiting its turn for buffer_memory")
                   : because(detail, WAIT_BROKER, "%s",
                             queue->loader.trouble ? queue->loader.trouble : "reading a body");
    default:
        return explain_ready(queue->sub, detail);
    }
}

static enum wait explain_empty(const struct queue *queue, struct reason_text *detail)
{
    if (queue->intake.trouble)
        return because(detail, WAIT_BROKER, "%s", queue->intake.trouble);
    if (queue->intake.ration.wanted)
        return because(detail, WAIT_MEMORY, "waiting its turn for buffer_memory");
    return queue->window.position < queue->window.end_offset
               ? because(detail, WAIT_BROKER, "waiting for a fetch")
               : WAIT_IDLE;
}

static const struct item *first_work(const struct queue *queue)
{
    return TAILQ_EMPTY(&queue->window.items) ? TAILQ_FIRST(&queue->replays.items)
                                             : TAILQ_FIRST(&queue->window.items);
}

static bool has_work(const struct queue *queue)
{
    return queue->phase != PHASE_RUNNING || first_work(queue) ||
           queue->window.position < queue->window.end_offset;
}

enum wait watch_queue_wait(struct queue *queue, struct reason_text *detail)
{
    const struct subscription *sub = queue->sub;
    enum wait gate = queue_gate(queue);
    because(detail, WAIT_NONE, "%s", "");
    if (gate != WAIT_NONE)
        return explain_gate(queue, gate, detail);
    const struct entry *halting = cases_halting(queue);
    if (halting && halting->offset < window_first_unfinished(&queue->window))
        return explain_halt(queue, halting, detail);
    if (!TAILQ_EMPTY(&queue->lanes.gated) && queue->lanes.gate_reason == WAIT_MAX_HELD)
        return because(detail, WAIT_MAX_HELD, "%s; replay or drop cases, or raise it",
                       budget_cases_full(queue->budget) ? "open cases fill buffer_memory"
                                                        : "max_held is reached");
    const struct item *item = first_work(queue);
    if (item && sub->breaker.state != BREAKER_CLOSED)
        return because(detail, WAIT_BREAKER, "%s: %s", breaker_state_names[sub->breaker.state],
                       sub->breaker.cause);
    bool is_busy = queue->watch.moved || clock_now_ms(queue->clock) - queue->watch.settled_ms < MOVING_MS;
    if (!item && (queue->intake.trouble || (!has_work(queue) && !is_busy)))
        return explain_empty(queue, detail);
    if (is_busy || clock_now_ms(queue->clock) - queue->watch.moved_ms < MOVING_MS)
        return timer_is_set(&sub->pace.refilled) ? explain_ready(sub, detail) : WAIT_NONE;
    return item ? explain_item(queue, item, detail) : explain_empty(queue, detail);
}

enum wait watch_subscription_wait(const struct subscription *sub, struct reason_text *detail)
{
    because(detail, WAIT_NONE, "%s", "");
    if (sub->leaving)
        return because(detail, WAIT_RELEASING, "draining, to leave the group");
    if (TAILQ_EMPTY(&sub->apps))
        return because(detail, WAIT_NO_APP, "it joins the group when an app subscribes");
    if (!sub->member && !subscription_has_usable_app(sub))
        return because(detail, WAIT_NO_APP,
                       "every app is draining, or has all its slots stuck in cancelled handlers");
    if (sub->trouble || !sub->member)
        return because(detail, WAIT_JOINING, "%s", sub->trouble ? sub->trouble : "looking for its topics");
    if (sub->paused)
        return because(detail, WAIT_PAUSED, "by an operator; `mq-sidecar resume` ends it");
    if (!sub->members)
        return because(detail, WAIT_JOINING, "waiting for the group's member list");
    return RB_EMPTY(&sub->queues)
               ? because(detail, WAIT_IDLE, "the group's other members have all the queues")
               : WAIT_NONE;
}

int64_t watch_oldest_ms(struct queue *queue)
{
    const struct item *first = TAILQ_FIRST(&queue->window.items);
    int64_t age_ms =
        first && first->stored_unix_ms > 0 ? clock_unix_ms(queue->clock) - first->stored_unix_ms : 0;
    return age_ms > 0 ? age_ms : 0;
}

void watch_notify(struct subscription *sub, const struct queue *queue, enum notice_kind kind,
                  const char *detail)
{
    engine_notify(sub->engine, &(struct notice){.kind = kind,
                                                .subscription = sub->config->name,
                                                .queue = queue ? queue->label->queue : NULL,
                                                .detail = detail,
                                                .held = sub->held_count});
}

static bool is_waiting(enum wait wait)
{
    return wait != WAIT_NONE && wait != WAIT_IDLE;
}

/* Whether the log may need a line: the wait has lasted, and is new or has not been looked at for a while. */
static bool is_due(struct watch *watch, enum wait wait, int64_t now_ms)
{
    wait = is_waiting(wait) ? wait : WAIT_NONE;
    if (wait != watch->seen || !watch->seen_ms) {
        watch->seen = wait;
        watch->seen_ms = now_ms;
    }
    return now_ms - watch->seen_ms >= LOG_AFTER_MS &&
           (wait != watch->logged || (wait != WAIT_NONE && now_ms - watch->logged_ms >= LOG_AGAIN_MS));
}

static void log_wait(struct watch *watch, struct subscription *sub, const struct queue *queue,
                     const char *detail)
{
    uint64_t hash = hash_span(span_of(detail));
    bool is_same = watch->seen == watch->logged && hash == watch->logged_detail;
    const char *name = queue ? queue->label->queue : NULL;
    enum wait wait = watch->seen;
    bool is_normal = wait == WAIT_NO_APP || wait == WAIT_PAUSED || wait == WAIT_RATE ||
                     wait == WAIT_STARTING || wait == WAIT_RELEASING;
    if (wait == WAIT_NONE)
        log_info("no longer waiting", log_str("subscription", sub->config->name), log_str("queue", name));
    else if (!is_same)
        log_at(is_normal ? LEVEL_INFO : LEVEL_WARNING, "waiting", log_str("subscription", sub->config->name),
               log_str("queue", name), log_str("reason", wait_names[wait]), log_str("detail", detail));
    watch->logged = wait;
    watch->logged_detail = hash;
    watch->logged_ms = clock_now_ms(sub->clock);
}

static void notify_stall(struct subscription *sub, struct queue *queue, enum wait wait, const char *detail)
{
    char behind[TEXT_DURATION_BYTES];
    char *text = is_waiting(wait) ? xprintf("%s: %s", wait_names[wait], detail)
                                  : xprintf("%s behind", text_duration(behind, watch_oldest_ms(queue)));
    watch_notify(sub, queue, NOTICE_STALLED, text);
    free(text);
}

/* It recovers only well below the line, so that a queue that hovers there does not flap. */
static void watch_stall(struct queue *queue, enum wait wait, int64_t now_ms)
{
    struct watch *watch = &queue->watch;
    int64_t waited_ms = now_ms - (has_work(queue)    ? watch->moved_ms
                                  : is_waiting(wait) ? watch->seen_ms
                                                     : now_ms);
    int64_t oldest_ms = watch_oldest_ms(queue);
    int64_t worst_ms = waited_ms > oldest_ms ? waited_ms : oldest_ms;
    bool settling_in = wait == WAIT_QUIET || wait == WAIT_STARTING;
    if (!watch->stalled && worst_ms > BEHIND_MS && (!settling_in || waited_ms > 2 * (int64_t)BEHIND_MS)) {
        struct reason_text detail;
        watch->stalled = true;
        notify_stall(queue->sub, queue, watch_queue_wait(queue, &detail), detail.text);
    } else if (watch->stalled && worst_ms < BEHIND_MS / 2) {
        watch->stalled = false;
        watch_notify(queue->sub, queue, NOTICE_MOVING, "");
    }
}

static void watch_commits(struct queue *queue, int64_t now_ms)
{
    const struct committer *committer = &queue->committer;
    bool failing = committer->failing_since_ms && now_ms - committer->failing_since_ms >= COMMITS_FAILING_MS;
    if (failing == queue->watch.commits_failing)
        return;
    queue->watch.commits_failing = failing;
    log_at(failing ? LEVEL_ERROR : LEVEL_INFO, failing ? "commits are failing" : "commits work again",
           QUEUE_FIELDS(queue), log_str("cause", committer->trouble));
    watch_notify(queue->sub, queue, failing ? NOTICE_COMMITS_FAILING : NOTICE_COMMITS_WORKING,
                 failing ? committer->trouble : "");
}

void watch_queue(struct queue *queue, int64_t now_ms)
{
    struct watch *watch = &queue->watch;
    if (watch->moved || !has_work(queue))
        watch->moved_ms = now_ms;
    if (watch->moved)
        watch->settled_ms = now_ms;
    watch->moved = false;
    watch->recent = watch->recent * 0.998 + (double)(queue->intake.received - watch->counted);
    watch->counted = queue->intake.received;
    enum wait wait = watch_queue_wait(queue, NULL);
    if (is_due(watch, wait, now_ms)) {
        struct reason_text detail;
        watch_queue_wait(queue, &detail);
        log_wait(watch, queue->sub, queue, detail.text);
    }
    watch_stall(queue, wait, now_ms);
    watch_commits(queue, now_ms);
}

void watch_end(struct queue *queue)
{
    if (queue->watch.stalled)
        watch_notify(queue->sub, queue, NOTICE_MOVING, "this sidecar no longer has the queue");
    if (queue->watch.commits_failing)
        watch_notify(queue->sub, queue, NOTICE_COMMITS_WORKING, "this sidecar no longer has the queue");
}

static void watch_held(struct subscription *sub)
{
    size_t percent = sub->config->max_held ? sub->held_count * 100 / (size_t)sub->config->max_held : 0;
    if (sub->watch.held_high ? percent >= 70 : percent < 80)
        return;
    sub->watch.held_high = !sub->watch.held_high;
    char *detail =
        xprintf("%zu messages are held; max_held is %lld", sub->held_count, (long long)sub->config->max_held);
    log_at(sub->watch.held_high ? LEVEL_WARNING : LEVEL_INFO, "held backlog",
           log_str("subscription", sub->config->name), log_str("detail", detail));
    watch_notify(sub, NULL, sub->watch.held_high ? NOTICE_HELD_HIGH : NOTICE_HELD_NORMAL, detail);
    free(detail);
}

/* The first of each is logged, and then one line each time that the count has grown tenfold. */
static void watch_keys(struct subscription *sub)
{
    struct key_stats *keys = &sub->keys;
    if (keys->keyless > sub->logged_keyless * 10) {
        sub->logged_keyless = keys->keyless;
        log_warning("messages with no key", log_str("subscription", sub->config->name),
                    log_int("count", (int64_t)keys->keyless), log_str("cause", keys->keyless_cause),
                    log_str("detail", key_source_has_shared_key(&sub->config->key)
                                          ? "they are delivered, and share one key on each queue"
                                          : "they are delivered, but hold nothing back when poisoned"));
    }
    if (keys->multi_row_count > keys->logged_multi_row_count * 10) {
        keys->logged_multi_row_count = keys->multi_row_count;
        log_warning("messages with several keys in an array", log_str("subscription", sub->config->name),
                    log_int("count", (int64_t)keys->multi_row_count),
                    log_str("detail", KEY_MULTI_ROW_ADVICE));
    }
    if (keys->split > sub->logged_split * 10) {
        sub->logged_split = keys->split;
        log_warning("a key came from two queues, so its producer does not keep order",
                    log_str("subscription", sub->config->name), log_int("count", (int64_t)keys->split),
                    log_span("key", ((struct span){keys->split_key.bytes, keys->split_key_size})));
    }
}

static void watch_filter(struct subscription *sub)
{
    struct filter_stats *filter = &sub->keys.filter;
    if (!filter_stats_passes_nothing(filter) || filter->is_logged)
        return;
    filter->is_logged = true;
    char *tags = tag_set_format(&filter->tags);
    log_warning("the filter passes no message", log_str("subscription", sub->config->name),
                log_int("skipped", (int64_t)filter->skipped_count), log_str("tags_seen", tags));
    free(tags);
}

void watch_subscription(struct subscription *sub, int64_t now_ms)
{
    struct watch *watch = &sub->watch;
    struct reason_text detail;
    enum wait wait = watch_subscription_wait(sub, NULL);
    if (is_due(watch, wait, now_ms)) {
        watch_subscription_wait(sub, &detail);
        log_wait(watch, sub, NULL, detail.text);
    }
    bool stalled = (wait == WAIT_NO_APP || wait == WAIT_JOINING) &&
                   (watch->stalled || now_ms - watch->seen_ms > SUBSCRIPTION_STALLED_MS);
    if (stalled && !watch->stalled)
        notify_stall(sub, NULL, watch_subscription_wait(sub, &detail), detail.text);
    else if (!stalled && watch->stalled)
        watch_notify(sub, NULL, NOTICE_MOVING, "");
    watch->stalled = stalled;
    watch_held(sub);
    watch_keys(sub);
    watch_filter(sub);
}
