#include "core/slots.h"

#include "base/text.h"
#include "core/delivery.h"
#include "core/subscription.h"

#include <stdlib.h>
#include <sys/param.h>

enum { MAX_NAME_BYTES = 128, READ_CHECK_MS = 20 };

static void set_free(struct app *app, bool is_free)
{
    if (is_free == app->is_free)
        return;
    app->is_free = is_free;
    if (is_free) {
        TAILQ_INSERT_TAIL(&app->sub->free_apps, app, link_free);
        task_soon(&app->sub->dispatch);
    } else {
        TAILQ_REMOVE(&app->sub->free_apps, app, link_free);
    }
}

static bool is_blocked(const struct app *app)
{
    return !app->live && app->running && (app->stalled_until_mark || app->running >= app->capacity);
}

static void set_state(struct app *app, enum app_state state)
{
    if (state == APP_STUCK || app->state == APP_STUCK)
        log_at(state == APP_STUCK ? LEVEL_WARNING : LEVEL_INFO,
               state == APP_STUCK ? "every slot of the app is stuck in a cancelled delivery"
                                  : "app has a free slot again",
               log_str("subscription", app->sub->config->name), log_str("app", app->name),
               log_int("pid", app->pid));
    app->state = state;
    task_soon(&app->sub->step);
}

void app_review(struct app *app)
{
    struct subscription *sub = app->sub;
    if (app->state == APP_STUCK && !is_blocked(app))
        set_state(app, APP_ACTIVE);
    set_free(app, app_is_willing(app) && !app->congested && !app->isolated &&
                      app->live + app->running < app->capacity);
    if (app->stalled_until_mark || (app->running && !app->answers_cancelled))
        timer_by(&sub->read_check, clock_now_ms(sub->clock) + READ_CHECK_MS);
    if (app->draining && !app->live && !app->drained) {
        app->drained = true;
        app->link->drained(app->ctx);
        task_soon(&sub->step);
    }
}

static void explain_unknown(struct engine *engine, const char *name, struct error *err)
{
    char *shown = text_printable(span_of(name), MAX_NAME_BYTES);
    error_set(err, "there is no [subscription %s]; this sidecar has", shown);
    free(shown);
    const char *comma = "";
    const struct subscription *sub = NULL;
    TAILQ_FOREACH (sub, &engine->subscriptions, link) {
        error_set(err, "%s%s %s", err->text, comma, sub->config->name);
        comma = ",";
    }
}

struct app *app_subscribe(struct engine *engine, const struct app_hello *hello, const struct app_link *link,
                          void *ctx, struct app_terms *terms, struct error *err)
{
    struct subscription *sub = engine_find(engine, hello->subscription);
    *terms = (struct app_terms){.retryable = engine->stopping};
    if (engine->stopping || !sub) {
        if (engine->stopping)
            error_set(err, "the sidecar is shutting down");
        else
            explain_unknown(engine, hello->subscription, err);
        return NULL;
    }
    struct app *app = xmalloc(sizeof *app);
    *app = (struct app){.sub = sub, .link = link, .ctx = ctx, .pid = hello->pid};
    app->name = text_printable(span_of(hello->name), MAX_NAME_BYTES);
    app->answers_cancelled = hello->answers_cancelled || hello->reports_running;
    app->reports_running = hello->reports_running;
    app->state = hello->reports_running ? APP_REPORTING : APP_ACTIVE;
    TAILQ_INIT(&app->cancelled);
    TAILQ_INSERT_TAIL(&sub->apps, app, link_all);
    uint32_t concurrency = hello->concurrency ? hello->concurrency : 1;
    if (app->state == APP_ACTIVE)
        app_set_capacity(app, concurrency);
    app->told_deadline_ms = sub->deadline.ms;
    terms->ack_deadline_ms = (uint32_t)sub->deadline.ms;
    terms->max_extension_ms = (uint32_t)sub->config->max_extension_ms;
    log_info("app subscribed", log_str("subscription", sub->config->name), log_str("app", app->name),
             log_int("pid", app->pid), log_int("slots", MIN(concurrency, APP_MAX_SLOTS)));
    task_soon(&sub->step);
    return app;
}

void app_set_capacity(struct app *app, uint32_t concurrency)
{
    app->capacity = concurrency < APP_MAX_SLOTS ? concurrency : APP_MAX_SLOTS;
    if (app->state == APP_REPORTING)
        set_state(app, is_blocked(app) ? APP_STUCK : APP_ACTIVE);
    app_review(app);
}

void app_drain(struct app *app)
{
    app->draining = true;
    app_review(app);
}

void app_set_congested(struct app *app, bool congested)
{
    app->congested = congested;
    app_review(app);
}

void app_free(struct app *app)
{
    for (struct delivery *delivery; (delivery = TAILQ_FIRST(&app->cancelled));)
        delivery_free(delivery);
    set_free(app, false);
    TAILQ_REMOVE(&app->sub->apps, app, link_all);
    free(app->name);
    free(app);
}

void app_gone(struct app *app, const char *why)
{
    struct subscription *sub = app->sub;
    log_at(app->live ? LEVEL_WARNING : LEVEL_INFO, "app left", log_str("subscription", sub->config->name),
           log_str("app", app->name), log_int("pid", app->pid), log_str("cause", why),
           log_int("open_deliveries", (int64_t)app->live));
    if (!app->drained)
        subscription_linger(sub);
    app->draining = app->drained = true;
    deliveries_orphan(app, why);
    app_free(app);
    task_soon(&sub->step);
    task_soon(&sub->dispatch);
}

void app_close(struct app *app, const char *why, bool retryable)
{
    const struct app_link *link = app->link;
    void *ctx = app->ctx;
    app_gone(app, why);
    link->close(ctx, why, retryable);
}

static void check_reading(struct app *app)
{
    uint64_t mark = app->link->read_mark(app->ctx);
    if (mark >= app->stalled_until_mark)
        app->stalled_until_mark = 0;
    if (!app->answers_cancelled)
        deliveries_cancel_read(app, mark);
    app_review(app);
}

static bool is_stuck(struct app *app, int64_t now_ms)
{
    bool blocked = is_blocked(app);
    app->stuck_since_ms = !blocked ? 0 : app->stuck_since_ms ? app->stuck_since_ms : now_ms;
    return blocked && now_ms - app->stuck_since_ms >= app->sub->config->stuck_timeout_ms;
}

void apps_check(struct subscription *sub)
{
    struct app *app = NULL;
    struct app *next = NULL;
    TAILQ_FOREACH_SAFE (app, &sub->apps, link_all, next) {
        if (app->stalled_until_mark || (app->running && !app->answers_cancelled))
            check_reading(app);
        if (!is_stuck(app, clock_now_ms(sub->clock)) || app->state != APP_ACTIVE)
            continue;
        if (app->reports_running) /* its connection is how we know that its handlers still run */
            set_state(app, APP_STUCK);
        else
            app_close(app, "every slot has been stuck in a cancelled delivery for stuck_timeout", true);
    }
}
