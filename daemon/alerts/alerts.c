#include "alerts/alerts.h"

#include "alerts/reminders.h"
#include "alerts/service.h"
#include "base/host.h"
#include "base/memory.h"
#include "base/text.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

struct webhook {
    struct alerts *alerts;
    struct alert_config config; /* a copy */
    struct digest waiting, sending;
    struct pace pace;
    struct http_call *call;
    struct timer post_timer, remind_timer;
    uint64_t sent, failed;
    struct error error; /* empty unless the last post failed */
};

struct alerts {
    struct loop *loop;
    struct http_client *http;
    struct sender sender;
    struct reminders reminders;
    struct webhook *webhooks[CONFIG_MAX_ALERTS];
    size_t count;
    bool flushing;
};

static void plan_post(struct webhook *webhook)
{
    if (!webhook->call && !timer_is_set(&webhook->post_timer) && digest_total(&webhook->waiting)) {
        int64_t now_ms = clock_now_ms(&webhook->alerts->loop->clock);
        timer_at(&webhook->post_timer,
                 webhook->alerts->flushing ? webhook->pace.earliest_ms : pace_due_ms(&webhook->pace, now_ms));
    }
}

static void take_back(struct webhook *webhook)
{
    digest_merge(&webhook->sending, &webhook->waiting);
    digest_merge(&webhook->waiting, &webhook->sending);
}

static void on_posted(void *ctx, const struct http_response *response)
{
    struct webhook *webhook = ctx;
    struct pace_limits limits = service_limits(webhook->config.format);
    int64_t now_ms = clock_now_ms(&webhook->alerts->loop->clock);
    int64_t ban_ms = 0;
    struct error err = {""};
    webhook->call = NULL;
    bool accepted = service_accepted(webhook->config.format, response, &ban_ms, &err);
    if (accepted) {
        if (*webhook->error.text)
            log_info("alerts are being sent again", log_str("alert", webhook->config.name));
        webhook->sent++;
        digest_clear(&webhook->sending);
        pace_sent(&webhook->pace, limits, now_ms);
    } else {
        if (strcmp(err.text, webhook->error.text) != 0)
            log_error("cannot send an alert; will keep trying", log_str("alert", webhook->config.name),
                      log_str("error", err.text));
        webhook->failed++;
        take_back(webhook);
        pace_failed(&webhook->pace, limits, now_ms, ban_ms);
    }
    webhook->error = err;
    if (accepted || !webhook->alerts->flushing)
        plan_post(webhook);
}

static void on_post_due(void *ctx)
{
    static const char *const headers[] = {"Content-Type: application/json; charset=utf-8", NULL};
    struct webhook *webhook = ctx;
    struct alerts *alerts = webhook->alerts;
    if (webhook->waiting.counts[ITEM_REMINDER]) /* some may have closed while it waited */
        reminders_recall(&alerts->reminders, &webhook->waiting);
    if (!digest_total(&webhook->waiting))
        return;
    digest_merge(&webhook->sending, &webhook->waiting);
    struct post post = service_post(&webhook->config, &webhook->sending, &alerts->sender,
                                    clock_unix_ms(&alerts->loop->clock));
    webhook->call = http_client_start(alerts->http, &(struct http_request){.url = post.url,
                                                                           .headers = headers,
                                                                           .body = span_of(post.body),
                                                                           .on_done = on_posted,
                                                                           .ctx = webhook});
    free(post.url);
    free(post.body);
}

static void plan_reminder(struct webhook *webhook)
{
    if (!webhook->config.remind_every_ms || !reminders_count(&webhook->alerts->reminders))
        timer_stop(&webhook->remind_timer);
    else
        timer_by(&webhook->remind_timer,
                 clock_now_ms(&webhook->alerts->loop->clock) + webhook->config.remind_every_ms);
}

static void on_reminder_due(void *ctx)
{
    struct webhook *webhook = ctx;
    reminders_recall(&webhook->alerts->reminders, &webhook->waiting);
    plan_post(webhook);
    plan_reminder(webhook);
}

static void config_copy_clear(struct alert_config *config)
{
    free(config->name);
    free(config->url);
    free(config->secret);
}

static void webhook_configure(struct webhook *webhook, const struct alert_config *config)
{
    struct alert_config old = webhook->config;
    webhook->config =
        (struct alert_config){xstrdup(config->name), config->format, xstrdup(config->url),
                              config->secret ? xstrdup(config->secret) : NULL, config->remind_every_ms};
    /* The change may be the cure for its failures, so try at once. */
    if (old.format != config->format || !span_equal(span_of(old.url), span_of(config->url)) ||
        !span_equal(span_of(old.secret), span_of(config->secret))) {
        http_client_cancel(webhook->call);
        webhook->call = NULL;
        take_back(webhook);
        webhook->pace = (struct pace){0};
        timer_stop(&webhook->post_timer);
    }
    config_copy_clear(&old);
    plan_post(webhook);
    plan_reminder(webhook);
}

static void webhook_free(struct webhook *webhook)
{
    if (!webhook)
        return;
    uint64_t unsent = digest_total(&webhook->waiting) + digest_total(&webhook->sending);
    if (unsent)
        log_warning("alerts were never sent", log_str("alert", webhook->config.name),
                    log_int("count", (int64_t)unsent));
    http_client_cancel(webhook->call);
    timer_stop(&webhook->post_timer);
    timer_stop(&webhook->remind_timer);
    digest_clear(&webhook->waiting);
    digest_clear(&webhook->sending);
    config_copy_clear(&webhook->config);
    free(webhook);
}

/* Takes the webhook of that name out of `old`, or makes one. */
static struct webhook *webhook_claim(struct alerts *alerts, struct webhook **old, const char *name)
{
    for (size_t i = 0; i < CONFIG_MAX_ALERTS; i++) {
        struct webhook *webhook = old[i];
        if (webhook && strcmp(webhook->config.name, name) == 0) {
            old[i] = NULL;
            return webhook;
        }
    }
    struct webhook *webhook = xcalloc(1, sizeof *webhook);
    webhook->alerts = alerts;
    timer_init(&webhook->post_timer, &alerts->loop->clock, on_post_due, webhook);
    timer_init(&webhook->remind_timer, &alerts->loop->clock, on_reminder_due, webhook);
    return webhook;
}

void alerts_configure(struct alerts *alerts, const struct config *config)
{
    struct webhook *old[CONFIG_MAX_ALERTS] = {0};
    for (size_t i = 0; i < alerts->count; i++)
        old[i] = alerts->webhooks[i];
    alerts->count = config->alert_count;
    for (size_t i = 0; i < alerts->count; i++) {
        alerts->webhooks[i] = webhook_claim(alerts, old, config->alerts[i].name);
        webhook_configure(alerts->webhooks[i], &config->alerts[i]);
    }
    for (size_t i = 0; i < CONFIG_MAX_ALERTS; i++)
        webhook_free(old[i]);
}

/* Links are left as they are: what a ConfigMap's lead to is gone after its next change. */
static char *absolute_path(const char *path)
{
    char directory[PATH_MAX];
    bool relative = *path != '/' && getcwd(directory, sizeof directory);
    char *whole = relative ? xprintf("%s/%s", directory, path) : xstrdup(path);
    char *printable = text_printable(span_of(whole), PATH_MAX);
    free(whole);
    return printable;
}

struct alerts *alerts_new(struct loop *loop, const struct config *config, const char *client_id)
{
    char host[HOST_NAME_BYTES];
    host_name(host);
    struct alerts *alerts = xcalloc(1, sizeof *alerts);
    alerts->loop = loop;
    alerts->http = http_client_new(loop);
    alerts->sender = (struct sender){.host = text_printable(span_of(host), sizeof host),
                                     .client_id = text_printable(span_of(client_id), NAME_MAX),
                                     .config_path = absolute_path(config->path)};
    alerts_configure(alerts, config);
    return alerts;
}

void alerts_notice(struct alerts *alerts, const struct notice *notice)
{
    int kind = (int)notice->kind;
    int64_t unix_ms = clock_unix_ms(&alerts->loop->clock);
    reminders_notice(&alerts->reminders, notice, unix_ms);
    struct item *item = NULL;
    for (size_t i = 0; i < alerts->count; i++) {
        struct webhook *webhook = alerts->webhooks[i];
        plan_reminder(webhook);
        if (!item_kinds[kind].name)
            continue;
        if (!item && digest_wants(&webhook->waiting, kind))
            item = item_new(notice, kind, unix_ms);
        digest_add(&webhook->waiting, kind, item);
        plan_post(webhook);
    }
    item_release(item);
}

static bool has_post_before(const struct alerts *alerts, int64_t end_ms)
{
    for (size_t i = 0; i < alerts->count; i++) {
        const struct webhook *webhook = alerts->webhooks[i];
        if (webhook->call || (timer_is_set(&webhook->post_timer) && webhook->post_timer.at_ms < end_ms))
            return true;
    }
    return false;
}

void alerts_flush(struct alerts *alerts, int64_t timeout_ms)
{
    static const bool never = false;
    enum { STEP_MS = 10 };
    struct clock *clock = &alerts->loop->clock;
    int64_t end_ms = clock_now_ms(clock) + timeout_ms;
    alerts->flushing = true;
    for (size_t i = 0; i < alerts->count; i++) {
        timer_stop(&alerts->webhooks[i]->post_timer);
        plan_post(alerts->webhooks[i]);
    }
    while (clock_now_ms(clock) < end_ms && has_post_before(alerts, end_ms))
        loop_until(alerts->loop, &never, STEP_MS);
}

void alerts_free(struct alerts *alerts)
{
    if (!alerts)
        return;
    for (size_t i = 0; i < alerts->count; i++)
        webhook_free(alerts->webhooks[i]);
    http_client_free(alerts->http);
    reminders_clear(&alerts->reminders);
    free(alerts->sender.host);
    free(alerts->sender.client_id);
    free(alerts->sender.config_path);
    free(alerts);
}

void alerts_report(const struct alerts *alerts, void (*visit)(void *ctx, const struct alert_report *report),
                   void *ctx)
{
    for (size_t i = 0; i < alerts->count; i++) {
        const struct webhook *webhook = alerts->webhooks[i];
        visit(ctx, &(struct alert_report){.name = webhook->config.name,
                                          .sent = webhook->sent,
                                          .failed = webhook->failed,
                                          .waiting = digest_total(&webhook->waiting) +
                                                     digest_total(&webhook->sending),
                                          .error = *webhook->error.text ? webhook->error.text : NULL});
    }
}
