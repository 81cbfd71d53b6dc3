/* The life of a simulated daemon: the real core, on a clock of its own, so that it can be frozen. */
#include "core/source_check.h"
#include "sim/world.h"

#include <inttypes.h>
#include <stdlib.h>

enum { OVERSHOOT_BYTES = 16384 };

static void on_stopped(void *ctx)
{
    ((struct sidecar *)ctx)->stopped = true;
}

static struct source_binding *find_binding(struct sidecar *sidecar, const char *subscription)
{
    return &seam_find_consumer(sidecar, TOPIC_SOURCE, (struct place){subscription})->binding;
}

static struct source_binding load_binding(void *ctx, const char *subscription)
{
    struct source_binding copy = {};
    source_binding_set(&copy, find_binding(ctx, subscription));
    return copy;
}

static void save_binding(void *ctx, const char *subscription, const struct source_binding *binding)
{
    source_binding_set(find_binding(ctx, subscription), binding);
}

static void clear_bindings(struct sidecar *sidecar)
{
    for (size_t i = 0; i < MAX_FEEDS; i++)
        source_binding_set(&sidecar->consumers[i].binding, nullptr);
}

static struct config *next_config(struct sidecar *sidecar)
{
    struct config *config = scenario_config(sidecar);
    ARRAY_PUSH(sidecar->configs, sidecar->config_count) = config;
    for (size_t i = 0; i < MAX_FEEDS; i++)
        sidecar->consumers[i].loaded_source = sidecar->consumers[i].source;
    return config;
}

static void start(void *ctx)
{
    struct sidecar *sidecar = ctx;
    struct world *world = sidecar->world;
    sidecar->number = ++world->sidecar_serial;
    sidecar->dead = sidecar->stopped = sidecar->wants_memory = false;
    sidecar->stop_ms = sidecar->fuse = 0;
    char client_id[sizeof sidecar->client_id];
    (void)snprintf(client_id, sizeof client_id, BROKER_SIDECAR_PREFIX "%d-%zu", sidecar->disk,
                   sidecar->index);
    if (strcmp(client_id, sidecar->client_id) != 0) /* state_dir is new */
        clear_bindings(sidecar);
    memcpy(sidecar->client_id, client_id, sizeof client_id);
    world_note(world, "sidecar %" PRId64 " starts as %s", sidecar->number, sidecar->client_id);
    sidecar->broker = memory_client_new(world->cluster, &sidecar->clock, sidecar->client_id);
    sidecar->broker->reserved_bytes = world->scenario.reserved_bytes;
    for (size_t i = 0; i < world->scenario.feeds; i++)
        sidecar->consumers[i].group = feed_group(&world->feeds[i], sidecar);
    faults_note_impaired(sidecar, sidecar->network.until);
    for (size_t i = 0; i < world->scenario.feeds; i++)
        topics_note_missing_state(&world->feeds[i], sidecar);
    seam_install(sidecar);
    struct engine_setup setup = {.clock = &sidecar->clock,
                                 .broker = sidecar->broker,
                                 .client_id = sidecar->client_id,
                                 .seed = random_bits(world),
                                 .on_stopped = on_stopped,
                                 .ctx = sidecar,
                                 .load_binding = load_binding,
                                 .save_binding = save_binding};
    sidecar->engine = engine_new(&setup, next_config(sidecar));
}

void sidecar_init(struct sidecar *sidecar, struct world *world, size_t index)
{
    *sidecar = (struct sidecar){.world = world, .index = index};
    clock_init(&sidecar->clock, clock_now_ms(&world->clock), clock_unix_ms(&world->clock));
    timer_init(&sidecar->start_timer, &world->clock, start, sidecar);
    timer_after(&sidecar->start_timer, index ? random_in(world, 0, world->scenario.storm_ms / 2) : 0);
    for (size_t i = 0; i < world->scenario.feeds; i++) {
        struct consumer *consumer = &sidecar->consumers[i];
        *consumer = (struct consumer){sidecar, &world->feeds[i], .order = world->feeds[i].profile.order,
                                      .key_setting = KEY_SETTING_MESSAGE};
        consumer->apps[0] = process_new(consumer);
        consumer->apps[1] = random_percent(world, 40) ? process_new(consumer) : NULL;
    }
}

static void take_down(struct sidecar *sidecar)
{
    sidecar->dead = true;
    seam_enter(sidecar);
    engine_free(sidecar->engine);
    sidecar->engine = NULL;
    for (size_t i = 0; i < MAX_FEEDS; i++)
        for (size_t j = 0; j < MAX_APPS; j++)
            process_orphan(sidecar->consumers[i].apps[j]);
    sidecar->broker->ops->free(sidecar->broker);
    while (sidecar->config_count)
        config_free(sidecar->configs[--sidecar->config_count]);
    sidecar->dead = sidecar->stopped = false;
    sidecar->frozen_until = 0;
    if (clock_next_ms(&sidecar->clock) != CLOCK_NEVER) {
        (void)fputs("a timer or task outlived its engine\n", stderr);
        abort();
    }
}

void sidecar_clear(struct sidecar *sidecar)
{
    if (sidecar->engine)
        take_down(sidecar);
    timer_stop(&sidecar->start_timer);
    for (size_t i = 0; i < MAX_FEEDS; i++)
        for (size_t j = 0; j < MAX_APPS; j++)
            process_free(sidecar->consumers[i].apps[j]);
    clear_bindings(sidecar);
    free(sidecar->configs);
}

bool sidecar_is_awake(struct sidecar *sidecar)
{
    return sidecar->engine && !sidecar->dead && !sidecar->stopped &&
           world_now(sidecar->world) >= sidecar->frozen_until;
}

bool sidecar_may_send(struct sidecar *sidecar)
{
    if (sidecar->fuse == 1)
        sidecar->dead = true;
    if (sidecar->fuse)
        sidecar->fuse--;
    return !sidecar->dead;
}

void sidecar_turn(struct sidecar *sidecar)
{
    struct world *world = sidecar->world;
    if (sidecar_is_awake(sidecar)) {
        seam_enter(sidecar);
        clock_run(&sidecar->clock);
    }
    if (!sidecar->dead && !sidecar->stopped)
        return;
    world_note(world, "sidecar %" PRId64 " has %s", sidecar->number, sidecar->dead ? "crashed" : "stopped");
    if (sidecar->dead)
        faults_note_unclean(world, 0);
    take_down(sidecar);
    timer_after(&sidecar->start_timer, world->calm ? 100 : RANDOM_OF(world, 1, 100, 2000, 15000, 80000));
}

enum order consumer_order(const struct consumer *consumer)
{
    const struct sidecar *sidecar = consumer->sidecar;
    enum order order = consumer->order;
    for (size_t i = 0; i < sidecar->config_count && engine_uses_old_config(sidecar->engine); i++) {
        const struct subscription_config *old =
            config_subscription(sidecar->configs[i], consumer->feed->name);
        if (old && old->order > order)
            order = old->order;
    }
    return order;
}

struct deadline_query {
    const char *subscription;
    int64_t ms;
};

static void note_deadline(void *ctx, const struct subscription_report *report)
{
    struct deadline_query *query = ctx;
    if (strcmp(report->config->name, query->subscription) == 0)
        query->ms = report->ack_deadline_ms;
}

int64_t consumer_deadline_ms(struct consumer *consumer)
{
    struct deadline_query query = {consumer->feed->name, consumer->feed->profile.ack_deadline_ms};
    if (!query.ms)
        engine_report(consumer->sidecar->engine, note_deadline, &query);
    return query.ms;
}

struct queue_query {
    struct consumer *consumer;
    const char *name;
    bool is_running;
};

static void note_queue_state(void *ctx, const struct subscription_report *report)
{
    struct queue_query *query = ctx;
    for (size_t i = 0;
         i < report->queue_count && strcmp(report->config->name, query->consumer->feed->name) == 0; i++) {
        const struct queue_report *queue = &report->queues[i];
        if (strcmp(queue->name, query->name) == 0)
            query->is_running = queue->leased && !queue->is_starting && queue->wait != WAIT_STARTING &&
                                queue->wait != WAIT_RELEASING && queue->wait != WAIT_POISON_WRITE;
    }
}

bool consumer_is_running_queue(struct consumer *consumer, size_t queue)
{
    struct queue_query query = {consumer, queue_names[queue]};
    if (sidecar_is_awake(consumer->sidecar))
        engine_report(consumer->sidecar->engine, note_queue_state, &query);
    return query.is_running;
}

void sidecar_stop(struct sidecar *sidecar)
{
    if (sidecar->stop_ms)
        return;
    sidecar->stop_ms = world_now(sidecar->world);
    seam_enter(sidecar);
    engine_stop(sidecar->engine);
}

void sidecar_reload(struct sidecar *sidecar)
{
    world_note(sidecar->world, "sidecar %" PRId64 " reloads", sidecar->number);
    seam_enter(sidecar);
    engine_configure(sidecar->engine, next_config(sidecar));
    /* At once, so that the sanitizer finds any pointer into them. */
    for (; sidecar->config_count > 1 && !engine_uses_old_config(sidecar->engine); sidecar->config_count--) {
        config_free(sidecar->configs[sidecar->config_count - 2]);
        sidecar->configs[sidecar->config_count - 2] = sidecar->configs[sidecar->config_count - 1];
    }
}

static void on_report(void *ctx, const struct subscription_report *report)
{
    struct sidecar *sidecar = ctx;
    struct world *world = sidecar->world;
    struct feed *feed = feed_with(world, TOPIC_SOURCE, report->config->topic);
    sidecar->wants_memory |= report->wait == WAIT_JOINING && strstr(report->detail, "fit in buffer_memory");
    if (report->wait == WAIT_JOINING)
        world_note(world, "sidecar %" PRId64 " %s: joining; %s", sidecar->number, feed->name, report->detail);
    for (size_t i = 0; i < report->queue_count; i++) {
        const struct queue_report *queue = &report->queues[i];
        enum wait wait = world->plant == PLANT_NO_REASON ? WAIT_NONE : queue->wait;
        if (wait != WAIT_IDLE)
            world_note(world, "sidecar %" PRId64 " queue %s/%s: %s, committed %" PRId64 ", %zu cases; %s",
                       sidecar->number, feed->name, queue->name, wait_names[wait], queue->committed,
                       queue->open_cases, queue->detail);
        sidecar->wants_memory |= strstr(queue->detail, "raise buffer_memory") != NULL;
        group_emit(feed_group(feed, sidecar), (struct event){.kind = EVENT_STATUS,
                                                             .sidecar = sidecar->number,
                                                             .queue = queue->name[0] - '0',
                                                             .what = wait != WAIT_NONE && wait != WAIT_IDLE});
    }
}

void sidecar_report(struct sidecar *sidecar)
{
    struct world *world = sidecar->world;
    if (!sidecar_is_awake(sidecar))
        return;
    seam_enter(sidecar);
    engine_report(sidecar->engine, on_report, sidecar);
    /* The bound gives way to one message, which could otherwise never be delivered; and a little to each
     * queue's first item and to the last page of cases that it took over. */
    size_t bound = BUFFER_BYTES - sidecar->broker->reserved_bytes + LARGE_BODY_BYTES + OVERSHOOT_BYTES;
    group_emit(sidecar->consumers[0].group,
               (struct event){.kind = EVENT_MEMORY,
                              .sidecar = sidecar->number,
                              .count = (int64_t)engine_buffer(sidecar->engine).used_bytes,
                              .limit = (int64_t)bound});
    int64_t since_ms = sidecar->stop_ms > sidecar->frozen_until ? sidecar->stop_ms : sidecar->frozen_until;
    if (sidecar->stop_ms && world_now(world) > since_ms + sidecar->configs[0]->sidecar.shutdown_timeout_ms)
        world_fail(world, "sidecar %" PRId64 " has not stopped within shutdown_timeout", sidecar->number);
}
