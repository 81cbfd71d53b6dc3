#include "ops/status.h"

#include "alerts/alerts.h"
#include "config/settings.h"
#include "core/engine.h"
#include "live/live.h"
#include "ops/figures.h"
#include "ops/findings.h"
#include "ops/json_writer.h"

#include <unistd.h>

/* `poison list` has them all. */
enum { MAX_CASES = 200 };

struct writing {
    struct json_writer *json;
    int64_t unix_ms;
};

/* Above the last bound, a quantile is given as that bound. */
static int64_t quantile_us(const struct histogram *histogram, double share)
{
    int64_t us = histogram_quantile_us(histogram, share);
    return us == INT64_MAX ? histogram_bounds_us[HISTOGRAM_BUCKETS - 2] : us;
}

static void write_histogram(struct json_writer *json, const char *name, const struct histogram *histogram)
{
    json_write_object(json, name);
    json_write_int(json, "count", (int64_t)histogram->count);
    json_write_int(json, "sum_us", (int64_t)histogram->sum_us);
    json_write_int(json, "p50_us", quantile_us(histogram, 0.5));
    json_write_int(json, "p99_us", quantile_us(histogram, 0.99));
    json_write_object_end(json);
}

static void write_tally(struct json_writer *json, const struct figure *figure, const uint64_t *counts)
{
    json_write_object(json, figure->name);
    for (size_t i = 0; i < figure->word_count; i++)
        json_write_int(json, figure->words[i], (int64_t)counts[i]);
    json_write_object_end(json);
}

static void write_figure(struct json_writer *json, const struct figure *figure, const void *report)
{
    switch (figure->type) {
    case FIGURE_TEXT:
        json_write_text(json, figure->name, FIGURE_AT(const char *, figure, report));
        break;
    case FIGURE_SPAN:
        json_write_span(json, figure->name, FIGURE_AT(struct span, figure, report));
        break;
    case FIGURE_BOOL:
        json_write_bool(json, figure->name, FIGURE_AT(bool, figure, report));
        break;
    case FIGURE_RATIO:
        json_write_ratio(json, figure->name, FIGURE_AT(double, figure, report));
        break;
    case FIGURE_TALLY:
        write_tally(json, figure, FIGURE_AT(const uint64_t *, figure, report));
        break;
    case FIGURE_HISTOGRAM:
        write_histogram(json, figure->name, FIGURE_AT(const struct histogram *, figure, report));
        break;
    default:
        if (figure->words)
            json_write_text(json, figure->name, figure->words[figure_number(figure, report)]);
        else
            json_write_int(json, figure->name, figure_number(figure, report));
    }
}

static void write_figures(struct json_writer *json, const struct figure *figures, const void *report)
{
    for (const struct figure *figure = figures; figure->name; figure++)
        write_figure(json, figure, report);
}

static void write_report(struct json_writer *json, const char *name, const struct figure *figures,
                         const void *report)
{
    json_write_object(json, name);
    write_figures(json, figures, report);
    json_write_object_end(json);
}

static void write_case(const struct writing *writing, const struct case_report *report)
{
    struct json_writer *json = writing->json;
    const struct entry *head = report->head;
    int64_t age_ms = head->opened_unix_ms ? writing->unix_ms - head->opened_unix_ms : 0;
    json_write_object(json, NULL);
    json_write_span(json, "id", entry_id(head));
    json_write_span(json, "key", entry_key(head));
    json_write_span(json, "tag", entry_tag(head));
    json_write_text(json, "reason", reason_names[head->reason]);
    json_write_span(json, "detail", span_of(head->detail));
    json_write_int(json, "offset", head->offset);
    json_write_int(json, "attempts", head->attempts);
    if (head->failed_replays == REPLAYS_UNKNOWN)
        json_write_text(json, "failed_replays", NULL);
    else
        json_write_int(json, "failed_replays", head->failed_replays);
    json_write_int(json, "age_ms", age_ms > 0 ? age_ms : 0);
    write_figures(json, case_figures, report);
    json_write_object_end(json);
}

static void write_hot_key(struct json_writer *json, const struct hot_key *hot)
{
    json_write_object(json, NULL);
    json_write_span(json, "key", hot->key);
    json_write_ratio(json, "share", hot->share);
    json_write_object_end(json);
}

static void on_finding(void *json, const char *kind, const char *text)
{
    json_write_object(json, NULL);
    json_write_text(json, "kind", kind);
    json_write_text(json, "text", text);
    json_write_object_end(json);
}

static void on_subscription(void *ctx, const struct subscription_report *report)
{
    const struct writing *writing = ctx;
    struct json_writer *json = writing->json;
    struct summary summary = figures_summary(report);
    json_write_object(json, NULL);
    write_figures(json, summary_figures, &summary);
    write_figures(json, subscription_figures, report);

    json_write_array(json, "findings");
    findings_list(report, writing->unix_ms, on_finding, json);
    json_write_array_end(json);

    json_write_array(json, "hot_keys");
    for (size_t i = 0; i < report->hot_key_count; i++)
        write_hot_key(json, &report->hot_keys[i]);
    json_write_array_end(json);

    json_write_array(json, "queues");
    for (size_t i = 0; i < report->queue_count; i++)
        write_report(json, NULL, queue_figures, &report->queues[i]);
    json_write_array_end(json);

    json_write_array(json, "apps");
    for (size_t i = 0; i < report->app_count; i++)
        write_report(json, NULL, app_figures, &report->apps[i]);
    json_write_array_end(json);

    json_write_array(json, "cases");
    for (size_t i = 0; i < report->case_count && i < MAX_CASES; i++)
        write_case(writing, &report->cases[i]);
    json_write_array_end(json);
    json_write_object_end(json);
}

static void write_live(struct json_writer *json, struct live_report live)
{
    json_write_object(json, "live");
    write_figures(json, live_figures, &live);
    json_write_array(json, "needs_restart");
    for (size_t i = 0; i < live.needs_restart.count; i++)
        json_write_text(json, NULL, live.needs_restart.words[i]);
    json_write_array_end(json);
    json_write_array(json, "overrides");
    for (size_t i = 0; i < live.override_count; i++) {
        json_write_object(json, NULL);
        json_write_text(json, "setting", live.overrides[i].setting);
        json_write_text(json, "value", live.overrides[i].value);
        json_write_text(json, "source", live.overrides[i].source);
        json_write_object_end(json);
    }
    json_write_array_end(json);
    json_write_object_end(json);
}

static void on_alert(void *json, const struct alert_report *report)
{
    write_report(json, NULL, alert_figures, report);
}

void status_write(const struct view *view, struct evbuffer *out)
{
    struct clock *clock = &view->daemon.loop->clock;
    struct buffer_report buffer = engine_buffer(view->daemon.engine);
    struct json_writer *json = json_writer_new(out);
    json_write_text(json, "version", VERSION);
    json_write_text(json, "client_id", view->daemon.client_id);
    json_write_int(json, "pid", getpid());
    json_write_text(json, "broker", settings_broker_kinds[view->daemon.config->broker.kind]);
    json_write_text(json, "http", view->http);
    json_write_int(json, "unix_ms", clock_unix_ms(clock));
    json_write_int(json, "uptime_ms", clock_now_ms(clock) - view->started_ms);
    write_report(json, "buffer", buffer_figures, &buffer);
    write_live(json, live_report(view->daemon.live));

    json_write_array(json, "alerts");
    alerts_report(view->daemon.alerts, on_alert, json);
    json_write_array_end(json);

    json_write_array(json, "subscriptions");
    engine_report(view->daemon.engine, on_subscription, &(struct writing){json, clock_unix_ms(clock)});
    json_write_array_end(json);
    json_writer_free(json);
}

static void on_event(void *json, const struct history_event *event)
{
    write_report(json, NULL, history_figures, event);
}

void status_write_history(struct engine *engine, struct span id, struct evbuffer *out)
{
    struct json_writer *json = json_writer_new(out);
    json_write_array(json, "events");
    engine_history(engine, id, on_event, json);
    json_write_array_end(json);
    json_writer_free(json);
}
