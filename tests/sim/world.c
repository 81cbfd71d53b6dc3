#include "sim/world.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <xxhash.h>

enum { START_MS = 1000000000, WATCH_MS = 2000, MAX_CALM_MS = 900000 };
#define START_UNIX_MS INT64_C(1800000000000)

const char *const queue_names[MAX_QUEUES] = {"0", "1", "2", "3"};

/* SplitMix64. */
uint64_t random_bits(struct world *world)
{
    uint64_t bits = world->random += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
}

int64_t random_in(struct world *world, int64_t low, int64_t high)
{
    return low + (int64_t)(random_bits(world) % (uint64_t)(high - low + 1));
}

bool random_percent(struct world *world, int64_t percent)
{
    return random_in(world, 0, 99) < percent;
}

int64_t world_now(struct world *world)
{
    return clock_now_ms(&world->clock) - START_MS;
}

/* False once the run is over. */
static bool record(struct world *world, const char *about, struct event *event)
{
    if (world->finished)
        return false;
    event->ms = world_now(world);
    int64_t facts[] = {event->ms, event->kind, event->app, event->queue, event->offset, event->what};
    world->digest = XXH3_64bits_withSeed(facts, sizeof facts, world->digest);
    world->event_count++;
    if (world->traces && event->kind != EVENT_MEMORY && event->kind != EVENT_STATUS &&
        event->kind != EVENT_LEASE) {
        event_print(stdout, event);
        (void)printf(" (%s)\n", about);
    }
    return true;
}

static void tell(struct group *group, const struct event *event)
{
    checker_add(group->checker, event);
    group->feed->world->broken |= checker_broken(group->checker);
}

void group_emit(struct group *group, struct event event)
{
    if (record(group->feed->world, group->name, &event))
        tell(group, &event);
}

void feed_emit(struct feed *feed, struct event event)
{
    if (!record(feed->world, feed->name, &event))
        return;
    ARRAY_PUSH(feed->past, feed->past_count) = event;
    for (size_t i = 0; i < feed->group_count; i++)
        tell(&feed->groups[i], &event);
}

void world_emit(struct world *world, struct event event)
{
    for (size_t i = 0; i < world->scenario.feeds; i++)
        feed_emit(&world->feeds[i], event);
}

__attribute__((format(printf, 3, 0))) static void print_line(struct world *world, const char *label,
                                                             const char *format, va_list args)
{
    (void)printf("%7" PRId64 " %s ", world_now(world), label);
    (void)vprintf(format, args);
    (void)putchar('\n');
}

void world_note(struct world *world, const char *format, ...)
{
    if (!world->traces)
        return;
    va_list args;
    va_start(args, format);
    print_line(world, "#", format, args);
    va_end(args);
}

void world_fail(struct world *world, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (!world->plant && !world->failed)
        print_line(world, "FAILED", format, args);
    va_end(args);
    world->failed = true;
}

static void on_fault(void *ctx)
{
    struct world *world = ctx;
    if (world_now(world) >= world->scenario.storm_ms) {
        world->calm = true;
        faults_end(world);
        return;
    }
    faults_strike(world);
    /* Faults come in bunches, so that one can fall in the recovery from another. */
    int64_t gap_ms = random_percent(world, 30) ? 30 : 2 * world->scenario.fault_gap_ms;
    timer_after(&world->fault_timer, random_in(world, 0, gap_ms));
}

/* Has the operator see to its cases, and adds those that are open. True if it has caught up. */
static bool tidy_feed(struct feed *feed, size_t *open)
{
    bool caught_up = feed->produced == feed->profile.messages;
    *open += !settings_restore_source(feed);
    for (size_t i = 0; i < feed->group_count; i++) {
        *open += operator_clear_cases(&feed->groups[i]);
        caught_up &= checker_caught_up(feed->groups[i].checker);
    }
    return caught_up;
}

static void on_watch(void *ctx)
{
    struct world *world = ctx;
    for (size_t i = 0; i < world->scenario.sidecars; i++)
        sidecar_report(&world->sidecars[i]);
    timer_after(&world->watch_timer, WATCH_MS);
    if (!world->calm)
        return;
    faults_end(world);
    size_t open = 0;
    bool caught_up = true;
    for (size_t i = 0; i < world->scenario.feeds; i++)
        caught_up &= tidy_feed(&world->feeds[i], &open);
    if ((caught_up && !open) || world_now(world) > world->scenario.storm_ms + MAX_CALM_MS) {
        world_emit(world, (struct event){.kind = EVENT_END, .count = (int64_t)open});
        world->finished = true;
    }
}

/* Moves every clock to the next moment at which one has work, and runs them. */
static void step(struct world *world)
{
    int64_t now_ms = clock_now_ms(&world->clock), next_ms = clock_next_ms(&world->clock);
    for (size_t i = 0; i < world->scenario.sidecars; i++) {
        struct sidecar *sidecar = &world->sidecars[i];
        int64_t due_ms = sidecar->dead ? now_ms : clock_next_ms(&sidecar->clock);
        if (due_ms < START_MS + sidecar->frozen_until)
            due_ms = START_MS + sidecar->frozen_until;
        next_ms = due_ms < next_ms ? due_ms : next_ms;
    }
    world->clock.now_us = (next_ms > now_ms ? next_ms : now_ms) * 1000;
    for (size_t i = 0; i < world->scenario.sidecars; i++)
        world->sidecars[i].clock.now_us = world->clock.now_us;
    clock_run(&world->clock);
    for (size_t i = 0; i < world->scenario.sidecars; i++)
        sidecar_turn(&world->sidecars[i]);
}

static void begin(struct world *world)
{
    clock_init(&world->clock, START_MS, START_UNIX_MS);
    scenario_choose(world);
    world->cluster = memory_cluster_new(&world->clock);
    feeds_begin(world);
    for (size_t i = 0; i < world->scenario.sidecars; i++)
        sidecar_init(&world->sidecars[i], world, i);
    timer_init(&world->fault_timer, &world->clock, on_fault, world);
    timer_init(&world->watch_timer, &world->clock, on_watch, world);
    timer_after(&world->fault_timer, random_in(world, 0, world->scenario.fault_gap_ms));
    timer_after(&world->watch_timer, WATCH_MS);
}

struct result world_run(uint64_t seed, enum plant plant, bool traces)
{
    struct world *world = xcalloc(1, sizeof *world);
    world->random = XXH3_64bits(&seed, sizeof seed);
    world->plant = plant;
    world->traces = traces;
    begin(world);
    while (!world->finished && (plant || (!world->failed && !world->broken)))
        step(world);
    struct result result = {world->broken, world->failed, world->digest, world->event_count};

    world->finished = true;
    for (size_t i = 0; i < world->scenario.sidecars; i++)
        sidecar_clear(&world->sidecars[i]);
    for (size_t i = 0; i < world->scenario.feeds; i++)
        feed_clear(&world->feeds[i]);
    memory_cluster_free(world->cluster);
    free(world);
    return result;
}
