/* Snapshots for `status` and metrics. engine.h declares engine_report(). */
#include "core/subscription.h"

#include <stdlib.h>

enum { CASES_PER_QUEUE = 10, MAX_CASES = 200, ENTRIES_TO_SEARCH = 2000, MIN_FOR_UNEVENNESS = 100 };

/* A report, and the arrays that it points at. */
struct snapshot {
    struct subscription_report report;
    struct queue_report *queues;
    struct app_report *apps;
    struct case_report *cases;
    struct hot_key hot[KEY_STATS_HOT];
    struct reason_text detail;
    char *warning;
};

static struct queue_report report_queue(struct queue *queue, int64_t now_ms)
{
    const struct window *window = &queue->window;
    const struct committer *committer = &queue->committer;
    struct reason_text detail;
    enum wait wait = watch_queue_wait(queue, &detail);
    int64_t first = window_first_unfinished(window);
    const struct entry *halting = cases_halting(queue);
    if (halting && halting->halts && halting->offset < first)
        first = halting->offset;
    int64_t end = window->end_offset < 0 || window->end_offset > window->position ? window->end_offset
                                                                                  : window->position;
    return (struct queue_report){
        .topic = queue->place.topic,
        .name = queue->place.queue,
        .wait = wait,
        .detail = xstrdup(detail.text),
        .waiting_ms = wait == WAIT_NONE || wait == WAIT_IDLE ? 0 : now_ms - queue->watch.moved_ms,
        .leased = queue_has_lease(queue),
        .is_starting = queue->phase == PHASE_STARTING,
        .lease_epoch = queue->journal.owned ? queue->journal.ledger.epoch : 0,
        .committed = committer->confirmed,
        .end_offset = end,
        .lag = end > first ? end - first : 0,
        .oldest_ms = watch_oldest_ms(queue),
        .commit_age_ms = committer->behind_since_ms ? now_ms - committer->behind_since_ms : 0,
        .commit_error = committer->trouble,
        .received = queue->intake.received,
        .buffered = window->count,
        .buffered_bytes = window->bytes,
        .in_flight = queue->live,
        .open_cases = queue->cases.open_count,
        .held = queue->cases.held_count,
    };
}

static const char *case_state(struct queue *queue, const struct entry *head)
{
    if (head->verdict)
        return "closing";
    if (head->page_offset < 0)
        return "storing";
    if (head->owner->replay)
        return "replaying";
    if (replay_due_in_ms(queue, head->owner) < 0)
        return "needs_person";
    static const char *const states[] = {[BLOCKER_NONE] = "scheduled",
                                         [BLOCKER_HANDLER] = "original_running",
                                         [BLOCKER_OTHER_QUEUE] = "behind_other_queue"};
    return states[cases_find_blocker(queue, head)];
}

static void report_case(struct snapshot *snapshot, struct queue *queue, const struct entry *head)
{
    ARRAY_PUSH(snapshot->cases, snapshot->report.case_count) =
        (struct case_report){queue->place.queue, head, head->owner->count - 1, case_state(queue, head),
                             head->verdict ? -1 : replay_due_in_ms(queue, head->owner)};
}

/* Those that hold a key come from their table, since thousands of followers can lie between two heads. */
static void report_cases(struct snapshot *snapshot, struct queue *queue)
{
    size_t limit = snapshot->report.case_count + CASES_PER_QUEUE;
    limit = limit < MAX_CASES ? limit : MAX_CASES;
    const struct poison_case *held = TAILQ_FIRST(&queue->cases.keyed);
    for (; held && snapshot->report.case_count < limit; held = TAILQ_NEXT(held, link))
        if (case_head(held))
            report_case(snapshot, queue, case_head(held));
    struct entry *entry = ledger_from(&queue->journal.ledger, INT64_MIN);
    for (int i = 0; entry && i < ENTRIES_TO_SEARCH && snapshot->report.case_count < limit;
         i++, entry = ledger_next(entry))
        if (entry->owner && !entry->closing && !entry_holds_key(entry))
            report_case(snapshot, queue, entry);
}

static double unevenness(struct subscription *sub)
{
    double total = 0;
    double most = 0;
    size_t count = 0;
    struct queue *queue = NULL;
    QUEUE_FOREACH (queue, sub) {
        if (!queue->is_source)
            continue;
        total += queue->watch.recent;
        most = queue->watch.recent > most ? queue->watch.recent : most;
        count++;
    }
    return total >= MIN_FOR_UNEVENNESS ? most * (double)count / total - 1 : 0;
}

static void report_parts(struct snapshot *snapshot, struct subscription *sub, int64_t now_ms)
{
    struct subscription_report *report = &snapshot->report;
    struct queue *queue = NULL;
    const struct app *app = NULL;
    QUEUE_FOREACH (queue, sub) {
        ARRAY_PUSH(snapshot->queues, report->queue_count) = report_queue(queue, now_ms);
        report->open_cases += queue->cases.open_count;
        report->needs_person += queue->cases.alerted_count;
        report_cases(snapshot, queue);
    }
    TAILQ_FOREACH (app, &sub->apps, link_all)
        ARRAY_PUSH(snapshot->apps, report->app_count) = (struct app_report){app->name,
                                                                            app->pid,
                                                                            app->capacity,
                                                                            app->live,
                                                                            app->running,
                                                                            app->draining,
                                                                            app->stalled_until_mark != 0,
                                                                            app->state == APP_STUCK};
    report->queues = snapshot->queues;
    report->apps = snapshot->apps;
    report->cases = snapshot->cases;
}

/* A setting that is not in force matters more than a fault that the back end has noticed. For free(), or
 * NULL. */
static char *find_warning(struct subscription *sub)
{
    struct queue *queue = NULL;
    if (sub->reload_check && sub->reload_check->refusal)
        return xprintf("the new settings are refused, and the previous ones stay in force: %s",
                       sub->reload_check->refusal);
    QUEUE_FOREACH (queue, sub)
        if (queue->phase == PHASE_RUNNING && key_setting_is_deferred(&queue->key_setting))
            return key_setting_describe(queue);
    return sub->warning ? xstrdup(sub->warning) : NULL;
}

static void take_snapshot(struct snapshot *snapshot, struct subscription *sub)
{
    const struct breaker *breaker = &sub->breaker;
    int64_t now_ms = clock_now_ms(sub->clock);
    int64_t probe_ms = breaker->since_ms + sub->config->breaker_open_time_ms - now_ms;
    snapshot->warning = find_warning(sub);
    snapshot->report = (struct subscription_report){
        .config = sub->config,
        .wait = watch_subscription_wait(sub, &snapshot->detail),
        .detail = snapshot->detail.text,
        .warning = snapshot->warning,
        .members = sub->members,
        .foreign_members = sub->foreign_members,
        .ack_deadline_ms = sub->deadline.ms,
        .breaker = breaker->state,
        .breaker_cause = breaker->cause,
        .next_probe_ms = breaker->state != BREAKER_OPEN || breaker->by_hand ? -1
                         : probe_ms > 0                                     ? probe_ms
                                                                            : 0,
        .breaker_openings = breaker->openings,
        .outcomes = sub->outcomes,
        .poisoned = sub->poisoned,
        .commit_failures = sub->commit_failures,
        .skipped_offsets = sub->skipped_offsets,
        .handler_time = &sub->handler_time,
        .delay = &sub->delay,
        .held = sub->held_count,
        .keyless = sub->keys.keyless,
        .keyless_cause = sub->keys.keyless_cause,
        .multi_row_count = sub->keys.multi_row_count,
        .filtered_count = sub->keys.filter.skipped_count,
        .filtered_tags = filter_stats_passes_nothing(&sub->keys.filter) ? &sub->keys.filter.tags : NULL,
        .split_keys = sub->keys.split,
        .split_key = {sub->keys.split_key.bytes, sub->keys.split_key_size},
        .unevenness = unevenness(sub),
        .hot_keys = snapshot->hot,
        .hot_key_count = key_stats_hot(&sub->keys, snapshot->hot),
    };
    report_parts(snapshot, sub, now_ms);
}

void engine_report(struct engine *engine, void (*visit)(void *ctx, const struct subscription_report *report),
                   void *ctx)
{
    struct subscription *sub = NULL;
    TAILQ_FOREACH (sub, &engine->subscriptions, link) {
        struct snapshot snapshot = {0};
        take_snapshot(&snapshot, sub);
        visit(ctx, &snapshot.report);
        for (size_t i = 0; i < snapshot.report.queue_count; i++)
            free((char *)snapshot.queues[i].detail);
        free(snapshot.warning);
        free(snapshot.queues);
        free(snapshot.apps);
        free(snapshot.cases);
    }
}
