#include "core/subscription.h"

#include "core/dispatch.h"

#include <stdlib.h>

enum { TICK_MS = 100, LINGER_MS = 5000 };

static int compare_place(struct place place, const struct queue *queue)
{
    int order = strcmp(queue->place.topic, place.topic); /* backwards, which puts %RETRY% last */
    return order ? order : strverscmp(place.queue, queue->place.queue);
}

static int compare_queues(const struct queue *a, const struct queue *b)
{
    return compare_place(a->place, b);
}

RB_GENERATE_INTERNAL(queue_tree, queue, node, compare_queues, __attribute__((unused)) static) // NOLINT

struct queue *subscription_queue(struct subscription *sub, struct place place)
{
    struct queue *queue = RB_ROOT(&sub->queues);
    for (int order; queue && (order = compare_place(place, queue)) != 0;)
        queue = order < 0 ? RB_LEFT(queue, node) : RB_RIGHT(queue, node);
    return queue;
}

struct queue *subscription_first_queue(struct subscription *sub)
{
    return RB_MIN(queue_tree, &sub->queues);
}

struct queue *subscription_next_queue(struct queue *queue)
{
    return RB_NEXT(queue_tree, NULL, queue);
}

void subscription_add_queue(struct subscription *sub, struct queue *queue)
{
    queue->paused = word_list_index(&sub->paused_queues, span_of(queue->label->queue)) >= 0;
    RB_INSERT(queue_tree, &sub->queues, queue);
}

void subscription_drop_queue(struct subscription *sub, struct queue *queue, const char *reason)
{
    RB_REMOVE(queue_tree, &sub->queues, queue);
    queue_free(queue, reason);
}

char *subscription_scope(const struct subscription *sub, const char *topic)
{
    if (sub->config->broadcast)
        return xprintf("@%s", sub->engine->setup.client_id);
    return xstrdup(strcmp(topic, sub->config->topic) == 0 ? "" : topic);
}

struct message *subscription_encode_command(const struct subscription *sub, const char *topic,
                                            State__Page *page)
{
    page->scope = subscription_scope(sub, topic);
    page->writer = (char *)sub->engine->setup.client_id;
    page->unix_ms = clock_unix_ms(sub->clock);
    struct message *message = page_encode(page);
    free(page->scope);
    return message;
}

bool subscription_has_usable_app(const struct subscription *sub)
{
    const struct app *app = NULL;
    TAILQ_FOREACH (app, &sub->apps, link_all)
        if (!app->drained && app->state == APP_ACTIVE)
            return true;
    return false;
}

bool subscription_has_capacity(const struct subscription *sub)
{
    const struct app *app = NULL;
    TAILQ_FOREACH (app, &sub->apps, link_all)
        if (app_is_willing(app))
            return true;
    return false;
}

struct span subscription_trace_id(const struct subscription *sub, const struct payload *payload)
{
    enum { VERSION_CHARS = 3, ID_CHARS = 32 };
    if (!payload || !sub->config->trace_property)
        return (struct span){0};
    struct span value = message_property(&payload->message, span_of(sub->config->trace_property));
    bool is_w3c = value.size > VERSION_CHARS + ID_CHARS && value.data[VERSION_CHARS - 1] == '-' &&
                  value.data[VERSION_CHARS + ID_CHARS] == '-';
    return is_w3c ? (struct span){value.data + VERSION_CHARS, ID_CHARS} : value;
}

void subscription_step_all(struct subscription *sub)
{
    struct queue *queue = NULL;
    QUEUE_FOREACH (queue, sub) {
        queue->lanes_may_move = true;
        task_soon(&queue->step);
    }
    task_soon(&sub->step);
}

void subscription_linger(struct subscription *sub)
{
    sub->linger_until_ms = clock_now_ms(sub->clock) + LINGER_MS;
}

static void on_step(void *ctx)
{
    membership_step(ctx);
}

static void on_dispatch(void *ctx)
{
    dispatch_run(ctx);
}

static void on_read_check(void *ctx)
{
    apps_check(ctx);
}

static void on_tick(void *ctx)
{
    struct subscription *sub = ctx;
    int64_t now_ms = clock_now_ms(sub->clock);
    struct queue *queue = NULL;
    timer_at(&sub->tick, now_ms + TICK_MS - now_ms % TICK_MS); /* all subscriptions in one wake-up */
    deadline_update(&sub->deadline, sub->config, &sub->handler_time, now_ms);
    apps_check(sub);
    QUEUE_FOREACH (queue, sub)
        queue_tick(queue, now_ms);
    outage_tick(sub, now_ms);
    watch_subscription(sub, now_ms);
    task_soon(&sub->step);
}

struct subscription *subscription_new(struct engine *engine, const struct subscription_config *config)
{
    struct subscription *sub = xcalloc(1, sizeof *sub);
    struct clock *clock = engine->setup.clock;
    sub->engine = engine;
    sub->clock = clock;
    sub->config = config;
    sub->instance = engine_random(engine);
    if (engine->setup.load_binding)
        sub->binding = engine->setup.load_binding(engine->setup.ctx, config->name);
    TAILQ_INIT(&sub->apps);
    TAILQ_INIT(&sub->free_apps);
    TAILQ_INIT(&sub->ready);
    TAILQ_INIT(&sub->suspects);
    TAILQ_INIT(&sub->parked);
    TAILQ_INIT(&sub->replaying);
    task_init(&sub->step, clock, on_step, sub);
    task_init(&sub->dispatch, clock, on_dispatch, sub);
    timer_init(&sub->tick, clock, on_tick, sub);
    timer_init(&sub->read_check, clock, on_read_check, sub);
    pace_init(&sub->pace, clock, on_dispatch, sub);
    pace_init(&sub->replay_pace, clock, on_dispatch, sub);
    deliveries_init(sub);
    breaker_init(&sub->breaker, clock_now_ms(clock));
    deadline_update(&sub->deadline, config, &sub->handler_time, clock_now_ms(clock));
    timer_after(&sub->tick, TICK_MS);
    TAILQ_INSERT_TAIL(&engine->subscriptions, sub, link);
    return sub;
}

void subscription_free(struct subscription *sub)
{
    membership_clear(sub, NULL);
    while (!TAILQ_EMPTY(&sub->apps))
        app_free(TAILQ_FIRST(&sub->apps));
    late_acks_clear(&sub->late_acks);
    handlers_clear(sub);
    source_check_free(sub->reload_check);
    source_binding_set(&sub->binding, NULL);
    task_stop(&sub->step);
    task_stop(&sub->dispatch);
    timer_stop(&sub->tick);
    timer_stop(&sub->read_check);
    timer_stop(&sub->deliveries.deadline);
    timer_stop(&sub->pace.refilled);
    timer_stop(&sub->replay_pace.refilled);
    for (size_t i = 0; i < sub->paused_queues.count; i++)
        free(sub->paused_queues.words[i]);
    free(sub->paused_queues.words);
    TAILQ_REMOVE(&sub->engine->subscriptions, sub, link);
    free(sub);
}

void subscription_configure(struct subscription *sub, const struct subscription_config *config)
{
    bool applies_now = config && config_same_source(sub->config, config);
    if (!config && !sub->removed && sub->entry_count)
        log_warning(
            "subscription removed; its open cases stay in the poison topic until a sidecar runs it again",
            log_str("subscription", sub->config->name), log_int("open_messages", (int64_t)sub->entry_count));
    sub->removed = !config;
    sub->next_config = applies_now ? NULL : config;
    source_check_free(sub->reload_check);
    sub->reload_check = config && source_is_moved(config, sub->config) ? source_check_new(sub, config) : NULL;
    sub->reload_round = sub->logged_refusal = 0;
    if (sub->reload_check)
        rounds_request(&sub->reload_check->rounds);
    task_soon(&sub->step);
    if (!applies_now)
        return;
    sub->config = config;
    deadline_update(&sub->deadline, config, &sub->handler_time, clock_now_ms(sub->clock));
    struct queue *queue = NULL;
    QUEUE_FOREACH (queue, sub) {
        if (queue->phase == PHASE_RUNNING) {
            cases_review_all(queue);
            queue->loader.sweep_ms = 0; /* rewrite_after may be shorter now */
        }
        task_soon(&queue->step);
    }
    task_soon(&sub->dispatch);
}
