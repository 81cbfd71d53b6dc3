#include "ops/figures.h"

#include "alerts/alerts.h"
#include "base/memory.h"
#include "config/settings.h"
#include "live/live.h"

/* clang-format off */
#define TYPE_OF(value) _Generic((value),                                            \
    const char *: FIGURE_TEXT, struct span: FIGURE_SPAN, bool: FIGURE_BOOL,         \
    int64_t: FIGURE_INT, uint32_t: FIGURE_UINT, uint64_t: FIGURE_COUNT,             \
    double: FIGURE_RATIO, const uint64_t *: FIGURE_TALLY, const struct histogram *: FIGURE_HISTOGRAM)
#define FIELD(report, member) #member, offsetof(struct report, member), TYPE_OF(((struct report *)0)->member)
#define WORDS(list) .words = (list), .word_count = ARRAY_COUNT(list)

const struct figure buffer_figures[] = {
    {FIELD(buffer_report, used_bytes), "buffer_used_bytes", "How much of buffer_memory is in use."},
    {FIELD(buffer_report, limit_bytes), "buffer_limit_bytes", "What buffer_memory leaves for messages and cases."},
    {0},
};

const struct figure summary_figures[] = {
    {FIELD(summary, name)},
    {FIELD(summary, topic)},
    {FIELD(summary, group)},
    {FIELD(summary, poison_topic)},
    {FIELD(summary, order)},
    {FIELD(summary, after_poison)},
    {FIELD(summary, batch)},
    {FIELD(summary, max_held), "max_held_messages", "The setting max_held."},
    {FIELD(summary, lag)},
    {FIELD(summary, app_count), "apps", "Connected apps."},
    {FIELD(summary, slots), "slots", "How many deliveries the apps can take at once."},
    {FIELD(summary, in_flight), "deliveries_in_flight", "Deliveries that the apps have."},
    {FIELD(summary, cancelled), "deliveries_cancelled", "Cancelled deliveries that still take up a slot."},
    {0},
};

#define SUBSCRIPTION(member) FIELD(subscription_report, member)
const struct figure subscription_figures[] = {
    {SUBSCRIPTION(wait), "subscription_wait", "1 for the reason why the whole subscription waits, or for moving.",
     "reason", WORDS(wait_names)},
    {SUBSCRIPTION(detail)},
    {SUBSCRIPTION(warning), "group_warning", "1 during a lasting fault, such as members that subscribe differently."},
    {SUBSCRIPTION(members), "group_members", "Members of the consumer group."},
    {SUBSCRIPTION(foreign_members), "group_foreign_members", "Members that are not sidecars."},
    {SUBSCRIPTION(ack_deadline_ms), "ack_deadline_seconds", "The deadline now in force."},
    {SUBSCRIPTION(breaker), "breaker_state", "1 for the state that the breaker is in.",
     "state", WORDS(breaker_state_names), .all_words = true},
    {SUBSCRIPTION(breaker_cause)},
    {SUBSCRIPTION(next_probe_ms)},
    {SUBSCRIPTION(breaker_openings), "breaker_openings_total", "Times that the breaker has opened."},
    {SUBSCRIPTION(outcomes), "messages_total", "What became of messages.", "outcome", WORDS(outcome_names)},
    {SUBSCRIPTION(poisoned), "poisoned_total", "Messages stored in the poison topic.", "reason", WORDS(reason_names)},
    {SUBSCRIPTION(commit_failures), "commit_failures_total", "Commits that failed."},
    {SUBSCRIPTION(skipped_offsets), "skipped_offsets_total", "Offsets that the broker deleted before they were read, or lost."},
    {SUBSCRIPTION(handler_time), "handler_seconds", "From hand-over to the app's answer."},
    {SUBSCRIPTION(delay), "delay_seconds", "From when a message was stored or due, to its ack."},
    {SUBSCRIPTION(open_cases), "open_cases", "Poisoned messages that are not yet replayed or dropped."},
    {SUBSCRIPTION(held), "held_messages", "Messages that wait behind a poisoned one."},
    {SUBSCRIPTION(needs_person), "cases_needing_person", "Open cases that will not be replayed unless someone asks."},
    {SUBSCRIPTION(keyless), "keyless_messages_total", "Messages in which the key was not found."},
    {SUBSCRIPTION(split_keys), "split_keys_total", "Times that a key came from another queue than before."},
    {SUBSCRIPTION(split_key)},
    {SUBSCRIPTION(unevenness), "unevenness_ratio", "How far the busiest queue here has lately been above the mean."},
    {0},
};

#define QUEUE(member) FIELD(queue_report, member)
const struct figure queue_figures[] = {
    {QUEUE(topic)},
    {QUEUE(name)},
    {QUEUE(wait), "queue_wait", "1 for the reason why the queue waits, or for moving or idle.",
     "reason", WORDS(wait_names)},
    {QUEUE(detail)},
    {QUEUE(waiting_ms), "queue_waiting_seconds", "How long the queue has had work and settled nothing."},
    {QUEUE(leased), "queue_leased", "1 while this sidecar has the lease."},
    {QUEUE(lease_epoch)},
    {QUEUE(committed)},
    {QUEUE(end_offset)},
    {QUEUE(lag), "queue_lag", "Offsets from the first unfinished one to the end."},
    {QUEUE(oldest_ms), "queue_oldest_unacked_seconds", "The age of the oldest unfinished message."},
    {QUEUE(commit_age_ms), "queue_commit_age_seconds", "How long finished work has waited for a confirmed commit."},
    {QUEUE(commit_error), "queue_commit_failing", "1 while commits fail."},
    {QUEUE(received), "queue_received_total", "Messages read from the broker."},
    {QUEUE(buffered)},
    {QUEUE(buffered_bytes)},
    {QUEUE(in_flight)},
    {QUEUE(open_cases)},
    {QUEUE(held)},
    {0},
};

const struct figure app_figures[] = {
    {FIELD(app_report, name)},
    {FIELD(app_report, pid)},
    {FIELD(app_report, slots)},
    {FIELD(app_report, in_flight)},
    {FIELD(app_report, cancelled)},
    {FIELD(app_report, draining)},
    {FIELD(app_report, stalled)},
    {FIELD(app_report, is_stuck)},
    {0},
};

const struct figure case_figures[] = {
    {FIELD(case_report, queue)},
    {FIELD(case_report, state)},
    {FIELD(case_report, held)},
    {FIELD(case_report, next_replay_ms)},
    {0},
};

const struct figure history_figures[] = {
    {FIELD(history_event, subscription)},
    {FIELD(history_event, id)},
    {FIELD(history_event, queue)},
    {FIELD(history_event, offset)},
    {FIELD(history_event, unix_ms)},
    {FIELD(history_event, outcome), WORDS(outcome_names)},
    {FIELD(history_event, attempt)},
    {FIELD(history_event, handler_ms)},
    {0},
};

#define LIVE(member) FIELD(live_report, member)
const struct figure live_figures[] = {
    {LIVE(path)},
    {LIVE(loaded_unix_ms), "config_loaded_timestamp_seconds", "When the settings in force were put in force."},
    {LIVE(reloads), "config_reloads_total", "Times that the settings have changed."},
    {LIVE(failures), "config_failures_total", "Times that new settings were refused."},
    {LIVE(error), "config_refused", "1 while the file as it stands is not in force."},
    {"restart_count", offsetof(struct live_report, needs_restart.count),
     TYPE_OF(((struct word_list *)0)->count), "config_needs_restart", "Changed settings that wait for a restart."},
    {LIVE(override_count), "config_overrides", "Values that come from Apollo and not from the file."},
    {LIVE(apollo_state)},
    {LIVE(apollo_error), "apollo_failing", "1 while Apollo is unreachable, or its release is refused."},
    {0},
};

#define ALERT(member) FIELD(alert_report, member)
const struct figure alert_figures[] = {
    {ALERT(name)},
    {ALERT(sent), "webhook_posts_total", "Posts that the webhook took."},
    {ALERT(failed), "webhook_failures_total", "Posts that failed."},
    {ALERT(waiting), "webhook_waiting_notices", "Notices that no post has delivered yet."},
    {ALERT(error), "webhook_failing", "1 if the last post failed."},
    {0},
};
/* clang-format on */

struct summary figures_summary(const struct subscription_report *report)
{
    const struct subscription_config *config = report->config;
    struct summary summary = {
        .name = config->name,
        .topic = config->topic,
        .group = config->group,
        .poison_topic = config->poison_topic,
        .order = settings_orders[config->order],
        .after_poison = settings_after_poisons[config->after_poison],
        .batch = config->batch,
        .max_held = config->max_held,
        .app_count = report->app_count,
    };
    for (size_t i = 0; i < report->queue_count; i++)
        summary.lag += report->queues[i].lag > 0 ? report->queues[i].lag : 0;
    for (size_t i = 0; i < report->app_count; i++) {
        summary.slots += report->apps[i].slots;
        summary.in_flight += report->apps[i].in_flight;
        summary.cancelled += report->apps[i].cancelled;
    }
    return summary;
}

int64_t figure_number(const struct figure *figure, const void *report)
{
    switch (figure->type) {
    case FIGURE_TEXT:
        return FIGURE_AT(const char *, figure, report) != NULL;
    case FIGURE_BOOL:
        return FIGURE_AT(bool, figure, report);
    case FIGURE_UINT:
        return FIGURE_AT(uint32_t, figure, report);
    default:
        return FIGURE_AT(int64_t, figure, report);
    }
}
