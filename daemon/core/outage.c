#include "core/outage.h"

#include "base/text.h"
#include "core/queue.h"
#include "core/subscription.h"

#include <stdlib.h>

enum { MAX_CAUSE_BYTES = 160, FIND_PROBE_AGAIN_MS = 500 };

bool outage_diverts(const struct subscription *sub)
{
    return sub->breaker.state == BREAKER_OPEN && sub->config->breaker_action == BREAKER_DIVERT &&
           !subscription_halts(sub);
}

static void review_cases(struct subscription *sub)
{
    struct queue *queue = NULL;
    QUEUE_FOREACH (queue, sub)
        if (queue->phase == PHASE_RUNNING)
            cases_review_all(queue);
}

/* Follows a call that may have changed the breaker's state. */
static void announce(struct subscription *sub, enum breaker_state before, bool had_opened)
{
    const struct breaker *breaker = &sub->breaker;
    if (breaker->state == before)
        return;
    log_at(breaker->state == BREAKER_CLOSED ? LEVEL_INFO : LEVEL_WARNING, "breaker changed",
           log_str("subscription", sub->config->name), log_str("state", breaker_state_names[breaker->state]),
           log_str("cause", breaker->cause));
    if (breaker->opened != had_opened)
        watch_notify(sub, NULL, breaker->opened ? NOTICE_BREAKER_OPENED : NOTICE_BREAKER_CLOSED,
                     breaker->cause);
    sub->find_probe_ms = 0;
    if (outage_diverts(sub))
        review_cases(sub);
    task_soon(&sub->dispatch);
}

void outage_strike(struct queue *queue, struct item *item, enum reason reason, struct span detail, bool probe)
{
    struct subscription *sub = queue->sub;
    struct breaker *breaker = &sub->breaker;
    enum breaker_state before = breaker->state;
    bool had_opened = breaker->opened;
    char *text = text_printable(detail, MAX_CAUSE_BYTES);
    char *cause = xprintf("messages keep failing; the last: %s: %s", reason_names[reason], text);
    if (!sub->first_strike_unix_ms || (before == BREAKER_CLOSED && !breaker->strikes))
        sub->first_strike_unix_ms = clock_unix_ms(queue->clock);
    if (breaker_strike(breaker, sub->config, probe, cause, clock_now_ms(queue->clock))) {
        cases_poison(queue, item, reason, detail);
        item->entry->owner->episode = breaker->episode;
    } else {
        free(item->detail);
        item->detail = span_dup(text_cut(detail, 1024));
        item->strike = (uint8_t)reason;
    }
    announce(sub, before, had_opened);
    free(cause);
    free(text);
}

void outage_open(struct subscription *sub, const char *cause, struct span detail)
{
    enum breaker_state before = sub->breaker.state;
    bool had_opened = sub->breaker.opened;
    char *text = text_printable(detail, MAX_CAUSE_BYTES);
    char *whole = xprintf("%s%s%s", cause, text[0] ? ": " : "", text);
    breaker_open(&sub->breaker, whole, clock_now_ms(sub->clock));
    announce(sub, before, had_opened);
    free(whole);
    free(text);
}

void outage_recall_victims(struct queue *queue)
{
    const struct subscription *sub = queue->sub;
    struct entry *head = NULL;
    if (!sub->first_strike_unix_ms)
        return;
    CASE_FOREACH (head, queue) {
        bool struck =
            head->reason == REASON_DEADLINE || head->reason == REASON_RETRIES || head->reason == REASON_CRASH;
        if (struck && head->failed_unix_ms >= sub->first_strike_unix_ms)
            head->owner->episode = sub->breaker.episode;
    }
}

static bool is_victim(const struct queue *queue, const struct entry *head)
{
    return head->owner->episode == queue->sub->breaker.episode;
}

static bool can_be_pardoned(const struct entry *head)
{
    return !head->owner->replay && !head->lost;
}

static void pardon(struct queue *queue, struct entry *head)
{
    head->owner->pardoned = true;
    cases_review(queue, head->owner);
}

static void pardon_victims(struct queue *queue)
{
    struct entry *head = NULL;
    CASE_FOREACH (head, queue)
        if (is_victim(queue, head) && can_be_pardoned(head))
            pardon(queue, head);
}

/* If the breaker never opened the parked messages were simply bad. Otherwise they start afresh. */
static void judge_parked(struct queue *queue, bool opened)
{
    struct item *item = NULL;
    TAILQ_FOREACH (item, &queue->window.items, in_window) {
        if (item->doomed || item->entry)
            continue;
        item->doomed = item->strike && !opened;
        if (opened)
            item->strike = item->failures = item->crashes = 0;
    }
}

void outage_close(struct subscription *sub)
{
    enum breaker_state before = sub->breaker.state;
    bool opened = sub->breaker.opened;
    struct queue *queue = NULL;
    QUEUE_FOREACH (queue, sub) {
        if (before == BREAKER_CLOSED)
            break;
        if (queue->phase == PHASE_RUNNING)
            judge_parked(queue, opened);
        if (queue->phase == PHASE_RUNNING && opened)
            pardon_victims(queue);
    }
    sub->first_strike_unix_ms = 0;
    breaker_close(&sub->breaker, clock_now_ms(sub->clock));
    for (struct lane *lane; (lane = TAILQ_FIRST(&sub->parked));)
        lane_review(lane);
    announce(sub, before, opened);
}

/* An entry that has never failed, or else the victim that failed longest ago. */
static struct entry *best_probe(struct queue *queue)
{
    struct entry *best = NULL;
    struct entry *head = NULL;
    CASE_FOREACH (head, queue) {
        if (!can_be_pardoned(head) || head->owner->pardoned || head->verdict ||
            cases_find_blocker(queue, head))
            continue;
        if (entry_is_untried(head))
            return head;
        if (is_victim(queue, head) && (!best || head->failed_unix_ms < best->failed_unix_ms))
            best = head;
    }
    return best;
}

/* With no message to probe with, as when every key is held, an entry serves: one in each open time. */
static void find_probe(struct subscription *sub, int64_t now_ms)
{
    struct queue *queue = NULL;
    struct queue *best_queue = NULL;
    struct entry *best = NULL;
    if (now_ms < sub->find_probe_ms)
        return;
    QUEUE_FOREACH (queue, sub) {
        struct entry *head = queue_gate(queue) == WAIT_NONE ? best_probe(queue) : NULL;
        if (head && (!best || head->failed_unix_ms < best->failed_unix_ms)) {
            best = head;
            best_queue = queue;
        }
    }
    sub->find_probe_ms = now_ms + (best ? sub->config->breaker_open_time_ms : FIND_PROBE_AGAIN_MS);
    if (best)
        pardon(best_queue, best);
}

void outage_tick(struct subscription *sub, int64_t now_ms)
{
    struct breaker *breaker = &sub->breaker;
    enum breaker_state before = breaker->state;
    bool had_opened = breaker->opened;
    breaker_tick(breaker, sub->config, now_ms);
    announce(sub, before, had_opened);
    if (breaker->state != BREAKER_HALF_OPEN)
        return;
    task_soon(&sub->dispatch);
    if (sub->probes || !TAILQ_EMPTY(&sub->parked) || !TAILQ_EMPTY(&sub->ready))
        return;
    if (now_ms - breaker->since_ms > sub->config->breaker_window_ms)
        outage_close(sub); /* a whole window without a strike */
    else
        find_probe(sub, now_ms);
}
