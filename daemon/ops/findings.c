#include "ops/findings.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/word_list.h"
#include "core/key.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_KEY_BYTES = 80 };

static const char *const advice[WAIT_COUNT] = {
    [WAIT_NO_APP] = "Start the app, and check its socket path and subscription name.",
    [WAIT_JOINING] = "If this lasts, run `mq-sidecar doctor`.",
    [WAIT_NO_LEASE] = "Another member still has the queue, or the broker does not answer.",
    [WAIT_STARTING] = "If this lasts, run `mq-sidecar doctor`.",
    [WAIT_QUIET] = "This ends when the handler does, or by itself unless the queue halts.",
    [WAIT_RELEASING] = "This ends when the open deliveries do.",
    [WAIT_PAUSED] = "Leases are kept meanwhile, so lag grows.",
    [WAIT_BROKER] = "The broker cannot be read. Delivery goes on by itself once it can.",
    [WAIT_POISON_WRITE] =
        "The poison or state topic cannot be written. If one is missing, run `mq-sidecar init`.",
    [WAIT_HALTED] = "Replay or drop the open case: see `mq-sidecar poison list`.",
    [WAIT_MAX_HELD] = "Replay or drop open cases, or raise max_held.",
    [WAIT_BREAKER] = "Fix what the handler depends on. One opened by hand needs `mq-sidecar breaker close`.",
    [WAIT_RETRY] = "The app's log should tell why it failed.",
    [WAIT_RATE] = "Raise rate_limit to go faster.",
    [WAIT_SLOTS] = "If this lasts, add workers or restart the app.",
    [WAIT_HANDLER] = "At the deadline the message will be moved aside.",
    [WAIT_MEMORY] = "Close open cases, or raise buffer_memory.",
};

struct finder {
    const struct subscription_report *report;
    int64_t unix_ms;
    void (*visit)(void *ctx, const char *kind, const char *text);
    void *ctx;
};

__attribute__((format(printf, 3, 4))) static void tell(const struct finder *finder, const char *kind,
                                                       const char *format, ...)
{
    char *text = nullptr;
    va_list args;
    va_start(args, format);
    if (vasprintf(&text, format, args) < 0)
        abort();
    va_end(args);
    finder->visit(finder->ctx, kind, text);
    free(text);
}

static void tell_wait(const struct finder *finder, const char *who, enum wait wait, const char *detail)
{
    const char *remedy = wait == WAIT_NO_APP && finder->report->app_count
                             ? "Restart an app that is stuck, or start another."
                             : advice[wait];
    if (span_of(detail).size)
        tell(finder, wait_names[wait], "%s (%s). %s", who, detail, remedy);
    else
        tell(finder, wait_names[wait], "%s. %s", who, remedy);
}

/* One finding for each reason, however many queues share it. */
static void find_waits(const struct finder *finder)
{
    const struct subscription_report *report = finder->report;
    const struct queue_report *longest[WAIT_COUNT] = {0};
    size_t counts[WAIT_COUNT] = {0};
    for (size_t i = 0; i < report->queue_count; i++) {
        const struct queue_report *queue = &report->queues[i];
        if (!counts[queue->wait]++ || queue->waiting_ms > longest[queue->wait]->waiting_ms)
            longest[queue->wait] = queue;
    }
    if (advice[report->wait])
        tell_wait(finder, "The subscription waits", report->wait, report->detail);
    for (enum wait wait = 0; wait < WAIT_COUNT; wait++) {
        if (!longest[wait] || !advice[wait] || wait == report->wait)
            continue;
        char who[256];
        if (counts[wait] == 1)
            (void)snprintf(who, sizeof who, "Queue %s waits", longest[wait]->name);
        else
            (void)snprintf(who, sizeof who, "Queue %s and %zu more wait", longest[wait]->name,
                           counts[wait] - 1);
        tell_wait(finder, who, wait, longest[wait]->detail);
    }
}

/* Returns the name and pid, as printable text for free(). */
static char *describe_app(const struct app_report *app)
{
    char *name = text_printable(span_of(app->name), MAX_KEY_BYTES);
    char *text = xprintf("\"%s\" (pid %" PRId64 ")", name, app->pid);
    free(name);
    return text;
}

static void find_stuck_apps(const struct finder *finder)
{
    for (size_t i = 0; i < finder->report->app_count; i++) {
        if (!finder->report->apps[i].is_stuck)
            continue;
        char *app = describe_app(&finder->report->apps[i]);
        tell(finder, "stuck_app",
             "Every slot of app %s has run a cancelled handler for over stuck_timeout. Restart that app.",
             app);
        free(app);
    }
}

static bool has_hung_handler(const struct finder *finder, const struct case_report *open_case)
{
    return strcmp(open_case->state, "original_running") == 0 &&
           finder->unix_ms - open_case->head->opened_unix_ms >= finder->report->config->stuck_timeout_ms;
}

/* Where the cancelled handlers can be running, for free(). */
static char *describe_handler_location(const struct subscription_report *report)
{
    struct word_list apps = {};
    for (size_t i = 0; i < report->app_count; i++)
        if (report->apps[i].cancelled)
            ARRAY_PUSH(apps.words, apps.count) = describe_app(&report->apps[i]);
    char *names = word_list_join(&apps, " or ");
    char *text = apps.count
                     ? xprintf("here in app %s, or on another sidecar", names)
                     : xstrdup("on another sidecar, whose `mq-sidecar status` counts it under CANCELLED");
    free(names);
    word_list_clear(&apps);
    return text;
}

static void find_hung_handlers(const struct finder *finder)
{
    const struct subscription_report *report = finder->report;
    const struct entry *first_head = nullptr;
    size_t case_count = 0;
    for (size_t i = 0; i < report->case_count; i++)
        if (has_hung_handler(finder, &report->cases[i]) && !case_count++)
            first_head = report->cases[i].head;
    if (!first_head)
        return;
    char *id = text_printable(entry_id(first_head), SIZE_MAX);
    char *location = describe_handler_location(report);
    tell(
        finder, "hung_handler",
        "Cases older than stuck_timeout that wait for a handler: %zu, such as %s. A cancelled handler of its "
        "key still runs %s. Restart that app.",
        case_count, id, location);
    free(location);
    free(id);
}

/* report->needs_person also counts the untried heads behind a hung handler, which are replayed once it ends.
 */
static size_t count_manual_cases(const struct finder *finder)
{
    const struct subscription_report *report = finder->report;
    size_t case_count = report->needs_person;
    for (size_t i = 0; i < report->case_count && case_count; i++)
        case_count -= has_hung_handler(finder, &report->cases[i]) && entry_is_untried(report->cases[i].head);
    return case_count;
}

static void find_faults(const struct finder *finder)
{
    const struct subscription_report *report = finder->report;
    for (size_t i = 0; i < report->queue_count; i++) {
        if (report->queues[i].commit_error) {
            tell(finder, "commits", "Commits fail on queue %s, so a restart would repeat messages: %s",
                 report->queues[i].name, report->queues[i].commit_error);
            break;
        }
    }
    size_t manual_case_count = count_manual_cases(finder);
    if (manual_case_count)
        tell(finder, "needs_person",
             "Cases that will not be replayed unless someone asks: %zu. See `mq-sidecar poison list`.",
             manual_case_count);
    if (report->skipped_offsets)
        tell(finder, "skipped_offsets",
             "Offsets that the broker deleted before they were read, or lost: %" PRIu64
             ". The log says which.",
             report->skipped_offsets);
    if (report->warning)
        tell(finder, "warning", "%s", report->warning);
    if (report->foreign_members)
        tell(finder, "mixed_group", "Members of the group that are not sidecars: %zu of %zu.%s",
             report->foreign_members, report->members,
             report->config->after_poison == AFTER_POISON_HOLD_KEY
                 ? " Until they leave, hold-key acts as halt."
                 : "");
}

static void find_key_trouble(const struct finder *finder)
{
    const struct subscription_report *report = finder->report;
    if (report->split_keys) {
        char *key = text_printable(report->split_key, MAX_KEY_BYTES);
        tell(finder, "split_keys",
             "Keys seen on more than one queue: %" PRIu64 ", last \"%s\". "
             "The producer has broken their order, or `key` is not what it shards by.",
             report->split_keys, key);
        free(key);
    }
    if (report->keyless)
        tell(finder, "keyless", "Messages with no key: %" PRIu64 ". Cause: %s. %s Check `key`.",
             report->keyless, report->keyless_cause,
             key_source_has_shared_key(&report->config->key)
                 ? "They share one key on each queue, so a poisoned one holds the later ones."
                 : "If one is poisoned, nothing is held behind it.");
    if (report->multi_row_count)
        tell(finder, "multi_row",
             "Messages whose array has more rows than the one that `key` reads: %" PRIu64
             ". The other rows can be overtaken, so " KEY_MULTI_ROW_ADVICE ".",
             report->multi_row_count);
    if (report->unevenness > FINDINGS_UNEVEN_PERCENT / 100.0)
        tell(finder, "uneven",
             "The busiest queue gets %.0f%% more than the mean. Check how the producer shards.",
             report->unevenness * 100);
    for (size_t i = 0; i < report->hot_key_count; i++) {
        if (report->hot_keys[i].share < FINDINGS_HOT_PERCENT / 100.0)
            continue;
        char *key = text_printable(report->hot_keys[i].key, MAX_KEY_BYTES);
        tell(finder, "hot_key", "Key \"%s\" has %.0f%% of recent messages.", key,
             report->hot_keys[i].share * 100);
        free(key);
    }
}

static void find_filter_trouble(const struct finder *finder)
{
    const struct subscription_report *report = finder->report;
    if (!report->filtered_tags)
        return;
    char *tags = tag_set_format(report->filtered_tags);
    tell(finder, "filter",
         "`%s` has passed none of the last %" PRIu64
         " offsets, which are committed undelivered. Tags seen: %s.",
         report->config->sql ? "sql" : "tags", report->filtered_count, tags);
    free(tags);
}

void findings_list(const struct subscription_report *report, int64_t unix_ms,
                   void (*visit)(void *ctx, const char *kind, const char *text), void *ctx)
{
    const struct finder finder = {report, unix_ms, visit, ctx};
    find_waits(&finder);
    find_stuck_apps(&finder);
    find_hung_handlers(&finder);
    find_faults(&finder);
    find_filter_trouble(&finder);
    find_key_trouble(&finder);
}
