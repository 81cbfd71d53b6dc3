#include "core/engine.h"

#include "core/subscription.h"

#include <stdlib.h>

void engine_notify(struct engine *engine, const struct notice *notice)
{
    if (engine->setup.on_notice)
        engine->setup.on_notice(engine->setup.ctx, notice);
}

uint64_t engine_random(struct engine *engine)
{
    engine->random++;
    return XXH3_64bits_withSeed(&engine->random, sizeof engine->random, engine->setup.seed);
}

static struct subscription *find_any(struct engine *engine, const char *name)
{
    struct subscription *sub = NULL;
    TAILQ_FOREACH (sub, &engine->subscriptions, link)
        if (!sub->finished && strcasecmp(sub->config->name, name) == 0)
            break;
    return sub;
}

struct subscription *engine_find(struct engine *engine, const char *name)
{
    struct subscription *sub = find_any(engine, name);
    return sub && !sub->removed ? sub : NULL;
}

static void on_reap(void *ctx)
{
    struct engine *engine = ctx;
    struct subscription *sub = NULL;
    struct subscription *next = NULL;
    TAILQ_FOREACH_SAFE (sub, &engine->subscriptions, link, next)
        if (sub->finished)
            subscription_free(sub);
    if (engine->stopping && TAILQ_EMPTY(&engine->subscriptions))
        engine->setup.on_stopped(engine->setup.ctx);
}

struct engine *engine_new(const struct engine_setup *setup, const struct config *config)
{
    struct engine *engine = xcalloc(1, sizeof *engine);
    engine->setup = *setup;
    /* A million tokens for each millisecond since 1970, so a restart begins above all that came before. */
    engine->last_token = ((uint64_t)clock_unix_ms(setup->clock) << 20) + engine_random(engine) % (1U << 19);
    TAILQ_INIT(&engine->subscriptions);
    task_init(&engine->reap, setup->clock, on_reap, engine);
    rationing_init(engine);
    engine_configure(engine, config);
    return engine;
}

void engine_free(struct engine *engine)
{
    if (!engine)
        return;
    engine->setup.on_notice = NULL;
    while (!TAILQ_EMPTY(&engine->subscriptions))
        subscription_free(TAILQ_FIRST(&engine->subscriptions));
    rationing_clear(engine);
    task_stop(&engine->reap);
    history_clear(&engine->history);
    free(engine);
}

void engine_configure(struct engine *engine, const struct config *config)
{
    engine->shutdown_timeout_ms = config->sidecar.shutdown_timeout_ms;
    engine->rationing.buffer_bytes =
        (size_t)config->sidecar.buffer_memory_bytes - engine->setup.broker->reserved_bytes;
    rationing_set_limit(engine);
    struct subscription *sub = NULL;
    TAILQ_FOREACH (sub, &engine->subscriptions, link)
        if (!sub->finished)
            subscription_configure(sub, config_subscription(config, sub->config->name));
    for (size_t i = 0; i < config->subscription_count && !engine->stopping; i++)
        if (!find_any(engine, config->subscriptions[i].name))
            subscription_new(engine, &config->subscriptions[i]);
}

bool engine_uses_old_config(const struct engine *engine)
{
    const struct subscription *sub = NULL;
    TAILQ_FOREACH (sub, &engine->subscriptions, link)
        if (sub->removed || sub->finished || sub->next_config)
            return true;
    return false;
}

void engine_stop(struct engine *engine)
{
    if (engine->stopping)
        return;
    engine->stopping = true;
    engine->stop_by_ms = clock_now_ms(engine->setup.clock) + engine->shutdown_timeout_ms;
    struct subscription *sub = NULL;
    TAILQ_FOREACH (sub, &engine->subscriptions, link)
        membership_step(sub);
    task_soon(&engine->reap);
}

struct buffer_report engine_buffer(const struct engine *engine)
{
    return (struct buffer_report){budget_used(&engine->budget), engine->budget.limit};
}
