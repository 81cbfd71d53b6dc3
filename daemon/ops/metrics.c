#include "ops/metrics.h"

#include "alerts/alerts.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/engine.h"
#include "live/live.h"
#include "ops/figures.h"

#include <event2/buffer.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define PREFIX "mq_sidecar_"

enum { MAX_LABEL_BYTES = 300, MAX_LABELS = 3, MAX_FIGURES = 32 };

/* name="value",... A byte of a value takes at most five. */
struct labels {
    size_t size;
    char text[MAX_LABELS * (MAX_LABEL_BYTES * 5 + 32)];
};

/* The format wants all of a metric's samples together, but reports come row by row: so each metric has a
 * buffer of its own, and they are joined at the end without copying. */
struct sheet {
    const struct figure *figures;
    struct evbuffer *columns[MAX_FIGURES];
};

struct scrape {
    struct sheet summaries, subscriptions, queues, alerts;
};

static void add_label(struct labels *labels, const char *name, const char *value)
{
    char *printable = text_printable(span_of(value), MAX_LABEL_BYTES);
    char *out = stpcpy(labels->text + labels->size, labels->size ? "," : "");
    out = stpcpy(stpcpy(out, name), "=\"");
    for (const char *c = printable; *c; c++) {
        if (*c == '"' || *c == '\\')
            *out++ = '\\';
        *out++ = *c;
    }
    labels->size = (size_t)(stpcpy(out, "\"") - labels->text);
    free(printable);
}

static bool ends_with(const char *text, struct span end)
{
    size_t size = strlen(text);
    return size >= end.size && memcmp(text + size - end.size, end.data, end.size) == 0;
}

/* One line. `word` is the value of one more label, or NULL; it is ours, and needs no escaping. */
struct sample {
    const char *metric, *suffix;
    const struct labels *labels;
    const char *label, *word;
};

static void put_sample(struct evbuffer *out, struct sample sample, const char *value)
{
    char line[sizeof sample.labels->text + 256];
    char *end = stpcpy(stpcpy(stpcpy(line, PREFIX), sample.metric), sample.suffix ? sample.suffix : "");
    if (sample.labels->size) {
        end = stpcpy(stpcpy(end, "{"), sample.labels->text);
        if (sample.word)
            end = stpcpy(stpcpy(stpcpy(stpcpy(stpcpy(end, ","), sample.label), "=\""), sample.word), "\"");
        end = stpcpy(end, "}");
    }
    end = stpcpy(stpcpy(stpcpy(end, " "), value), "\n");
    evbuffer_add(out, line, (size_t)(end - line));
}

static void put_count(struct evbuffer *out, struct sample sample, uint64_t value)
{
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRIu64, value);
    put_sample(out, sample, text);
}

static void put_real(struct evbuffer *out, struct sample sample, double value)
{
    char text[32];
    (void)snprintf(text, sizeof text, "%.15g", value);
    put_sample(out, sample, text);
}

static void put_histogram(struct evbuffer *out, struct sample sample, const struct histogram *histogram)
{
    uint64_t total = 0;
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++) {
        char bound[24] = "+Inf";
        if (i < HISTOGRAM_BUCKETS - 1)
            (void)snprintf(bound, sizeof bound, "%g", (double)histogram_bounds_us[i] / 1e6);
        total += histogram->buckets[i];
        put_count(out, (struct sample){sample.metric, "_bucket", sample.labels, "le", bound}, total);
    }
    put_real(out, (struct sample){sample.metric, "_sum", sample.labels}, (double)histogram->sum_us / 1e6);
    put_count(out, (struct sample){sample.metric, "_count", sample.labels}, histogram->count);
}

static void put_words(struct evbuffer *out, struct sample sample, const struct figure *figure,
                      const void *report)
{
    for (size_t i = 0; i < figure->word_count; i++) {
        sample.word = figure->words[i];
        if (figure->type == FIGURE_TALLY)
            put_count(out, sample, FIGURE_AT(const uint64_t *, figure, report)[i]);
        else if (FIGURE_AT(uint32_t, figure, report) == i)
            put_sample(out, sample, "1");
        else if (figure->all_words)
            put_sample(out, sample, "0");
    }
}

static void put_figure(struct evbuffer *out, const struct figure *figure, const struct labels *labels,
                       const void *report)
{
    struct sample sample = {.metric = figure->metric, .labels = labels, .label = figure->label};
    if (figure->words) {
        put_words(out, sample, figure, report);
    } else if (figure->type == FIGURE_HISTOGRAM) {
        put_histogram(out, sample, FIGURE_AT(const struct histogram *, figure, report));
    } else if (figure->type == FIGURE_RATIO) {
        put_real(out, sample, FIGURE_AT(double, figure, report));
    } else {
        int64_t value = figure_number(figure, report);
        if (value > 0 && ends_with(figure->metric, SPAN("_seconds")))
            put_real(out, sample, (double)value / 1000);
        else if (value >= 0)
            put_count(out, sample, (uint64_t)value);
    }
}

static void put_heading(struct evbuffer *out, const struct figure *figure)
{
    const char *type = ends_with(figure->metric, SPAN("_total")) ? "counter" : "gauge";
    evbuffer_add_printf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", figure->metric, figure->help,
                        figure->metric, figure->type == FIGURE_HISTOGRAM ? "histogram" : type);
}

static struct sheet sheet_open(const struct figure *figures)
{
    struct sheet sheet = {.figures = figures};
    for (size_t i = 0; i < MAX_FIGURES && figures[i].name; i++) {
        if (figures[i].metric) {
            sheet.columns[i] = evbuffer_new();
            put_heading(sheet.columns[i], &figures[i]);
        }
    }
    return sheet;
}

static void sheet_add(struct sheet *sheet, const struct labels *labels, const void *report)
{
    for (size_t i = 0; i < MAX_FIGURES; i++) {
        if (sheet->columns[i])
            put_figure(sheet->columns[i], &sheet->figures[i], labels, report);
    }
}

static void sheet_close(struct sheet *sheet, struct evbuffer *out)
{
    for (size_t i = 0; i < MAX_FIGURES; i++) {
        if (sheet->columns[i]) {
            evbuffer_add_buffer(out, sheet->columns[i]);
            evbuffer_free(sheet->columns[i]);
        }
    }
}

static void on_subscription(void *ctx, const struct subscription_report *report)
{
    struct scrape *scrape = ctx;
    struct summary summary = figures_summary(report);
    struct labels labels = {0};
    add_label(&labels, "subscription", summary.name);
    sheet_add(&scrape->summaries, &labels, &summary);
    sheet_add(&scrape->subscriptions, &labels, report);
    size_t shared = labels.size;
    for (size_t i = 0; i < report->queue_count; i++) {
        labels.size = shared;
        add_label(&labels, "topic", report->queues[i].topic);
        add_label(&labels, "queue", report->queues[i].name);
        sheet_add(&scrape->queues, &labels, &report->queues[i]);
    }
}

static void on_alert(void *ctx, const struct alert_report *report)
{
    struct scrape *scrape = ctx;
    struct labels labels = {0};
    add_label(&labels, "webhook", report->name);
    sheet_add(&scrape->alerts, &labels, report);
}

static void put_unlabelled(struct evbuffer *out, const struct figure *figures, const void *report)
{
    struct sheet sheet = sheet_open(figures);
    sheet_add(&sheet, &(struct labels){0}, report);
    sheet_close(&sheet, out);
}

static void put_daemon(const struct view *view, struct evbuffer *out)
{
    static const struct figure info = {.metric = "info",
                                       .help = "Always 1; its labels tell which daemon this is."};
    static const struct figure uptime = {.metric = "uptime_seconds", .help = "How long the daemon has run."};
    struct labels labels = {0};
    put_heading(out, &uptime);
    put_real(out, (struct sample){uptime.metric, .labels = &labels},
             (double)(clock_now_ms(&view->daemon.loop->clock) - view->started_ms) / 1000);
    add_label(&labels, "version", VERSION);
    add_label(&labels, "client_id", view->daemon.client_id);
    put_heading(out, &info);
    put_sample(out, (struct sample){info.metric, .labels = &labels}, "1");
}

void metrics_write(const struct view *view, struct evbuffer *out)
{
    struct buffer_report buffer = engine_buffer(view->daemon.engine);
    struct live_report live = live_report(view->daemon.live);
    put_daemon(view, out);
    put_unlabelled(out, buffer_figures, &buffer);
    put_unlabelled(out, live_figures, &live);

    struct scrape scrape = {sheet_open(summary_figures), sheet_open(subscription_figures),
                            sheet_open(queue_figures), sheet_open(alert_figures)};
    alerts_report(view->daemon.alerts, on_alert, &scrape);
    engine_report(view->daemon.engine, on_subscription, &scrape);
    sheet_close(&scrape.alerts, out);
    sheet_close(&scrape.summaries, out);
    sheet_close(&scrape.subscriptions, out);
    sheet_close(&scrape.queues, out);
}
