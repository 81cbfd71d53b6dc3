/* Everything that goes wrong in a storm, and what operators do meanwhile. */
#include "sim/world.h"

#include <inttypes.h>
#include <sys/param.h>

/* A seek may wait this long for its queue to drain. */
enum { SEEK_MS = 90000 };

static int64_t any_duration(struct world *world)
{
    return random_in(world, 1, RANDOM_OF(world, 300, 4000, 8000, 25000));
}

static size_t any_queue(struct consumer *consumer)
{
    return (size_t)random_in(consumer->feed->world, 0, (int64_t)consumer->feed->max_queue_count - 1);
}

static struct app_process *any_app(struct consumer *consumer)
{
    return consumer->apps[consumer->apps[1] ? random_in(consumer->feed->world, 0, 1) : 0];
}

void faults_note_unclean(struct world *world, int64_t ms)
{
    int64_t until = world_now(world) + ms + MAX_PACKET_DELAY_MS + BROKER_LEASE_MS;
    world->unclean_until_ms = MAX(world->unclean_until_ms, until);
    world_emit(world, (struct event){.kind = EVENT_FAULT, .until = until});
}

void faults_note_impaired(struct sidecar *sidecar, int64_t until_ms)
{
    if (until_ms > world_now(sidecar->world))
        world_emit(sidecar->world,
                   (struct event){.kind = EVENT_IMPAIR, .sidecar = sidecar->number, .until = until_ms});
}

/* Sidecars -------------------------------------------------------------------------------------------- */

static void crash(struct consumer *consumer)
{
    consumer->sidecar->fuse = (int)random_in(consumer->feed->world, 0, 12);
    consumer->sidecar->dead = !consumer->sidecar->fuse;
}

static void crash_and_lose_disk(struct consumer *consumer)
{
    consumer->sidecar->disk++;
    crash(consumer);
}

static void stop(struct consumer *consumer)
{
    sidecar_stop(consumer->sidecar);
}

static void freeze(struct consumer *consumer)
{
    struct world *world = consumer->feed->world;
    int64_t ms = random_percent(world, 10) ? MEMORY_LOCK_MS + 10000 : any_duration(world);
    consumer->sidecar->frozen_until = world_now(world) + ms;
    world_emit(world, (struct event){.kind = EVENT_FAULT,
                                     .sidecar = consumer->sidecar->number,
                                     .until = consumer->sidecar->frozen_until});
    faults_note_impaired(consumer->sidecar, consumer->sidecar->frozen_until);
    faults_note_unclean(world, ms);
}

static void step_wall_clock(struct consumer *consumer)
{
    int64_t step_ms = RANDOM_OF(consumer->feed->world, -86400000, -5000, 5000, 86400000);
    consumer->sidecar->clock.unix_offset_ms += step_ms;
    consumer->feed->world->has_stepped = true;
    world_emit(consumer->feed->world, (struct event){.kind = EVENT_STEP, .count = step_ms});
}

static void reload(struct consumer *consumer)
{
    enum order before = consumer->order;
    if (consumer->feed->profile.order == ORDER_NONE && !consumer->feed->profile.filters)
        consumer->order = (enum order)random_in(consumer->feed->world, ORDER_QUEUE, ORDER_NONE);
    else if (consumer->order != ORDER_NONE && random_percent(consumer->feed->world, 60))
        consumer->order = consumer->order == ORDER_KEY ? ORDER_QUEUE : ORDER_KEY;
    if (consumer->order != before)
        group_emit(consumer->group,
                   (struct event){.kind = EVENT_REORDER, .sidecar = consumer->sidecar->number});
    sidecar_reload(consumer->sidecar);
}

static void change_key(struct consumer *consumer)
{
    if (consumer->feed->profile.changes_key)
        settings_change_key(consumer);
}

static void change_source(struct consumer *consumer)
{
    if (consumer->feed->profile.source_change)
        settings_change_source(consumer);
}

/* The first subscription always stays. One that comes back may have a new breaker. */
static void remove_or_restore(struct consumer *consumer)
{
    if (consumer == consumer->sidecar->consumers)
        return;
    consumer->removed = !consumer->removed;
    group_emit(consumer->group, (struct event){.kind = EVENT_BREAKER, .sidecar = consumer->sidecar->number});
    sidecar_reload(consumer->sidecar);
}

/* The network and the broker -------------------------------------------------------------------------- */

static void disturb(struct consumer *consumer, struct network_fault fault)
{
    struct world *world = consumer->feed->world;
    int64_t ms = any_duration(world);
    bool everyone = random_percent(world, 25);
    fault.until = world_now(world) + ms;
    fault.status = fault.status ? fault.status : BROKER_FAILED;
    for (size_t i = 0; i < world->scenario.sidecars; i++)
        if (everyone || i == consumer->sidecar->index) {
            world->sidecars[i].network = fault;
            faults_note_impaired(&world->sidecars[i], fault.until);
        }
    world_note(world, "until %" PRId64 ", for %s", fault.until, everyone ? "every sidecar" : "it alone");
    faults_note_unclean(world, ms);
}

static void cut_off(struct consumer *consumer)
{
    disturb(consumer, (struct network_fault){.verbs = ~0U, .percent = 100, .kind = NETWORK_LOSES});
}

static void garble(struct consumer *consumer)
{
    int64_t percent = RANDOM_OF(consumer->feed->world, 5, 20, 50);
    disturb(consumer, (struct network_fault){.verbs = ~0U, .percent = percent, .kind = NETWORK_MIXED});
}

static void delay_writes(struct consumer *consumer)
{
    unsigned verbs = 1U << MEMORY_WRITE | 1U << MEMORY_COMMIT;
    disturb(consumer, (struct network_fault){.verbs = verbs, .percent = 50, .kind = NETWORK_DELAYS});
}

static void fail_one_verb(struct consumer *consumer)
{
    unsigned verbs = 1U << random_in(consumer->feed->world, 0, MEMORY_VERB_COUNT - 1);
    disturb(consumer, (struct network_fault){.verbs = verbs, .percent = 80, .kind = NETWORK_MIXED});
}

static void fail_poison_writes(struct consumer *consumer)
{
    struct world *world = consumer->feed->world;
    struct network_fault fault = {.verbs = 1U << MEMORY_WRITE, .kind = NETWORK_FAILS};
    fault.topic = feed_place(consumer->feed, random_percent(world, 50) ? TOPIC_POISON : TOPIC_STATE, 0).topic;
    fault.percent = RANDOM_OF(world, 40, 100);
    fault.status =
        (enum broker_status)RANDOM_OF(world, BROKER_FAILED, BROKER_FAILED, BROKER_MISSING, BROKER_DENIED);
    disturb(consumer, fault);
}

static void forget_locks(struct consumer *consumer)
{
    memory_forget_members(consumer->feed->world->cluster);
    faults_note_unclean(consumer->feed->world, 0);
}

/* The broker gives its queues away at once, while it goes on for the rest of its lease, unless it dies first.
 */
static void strand(struct consumer *consumer)
{
    cut_off(consumer);
    forget_locks(consumer);
    if (random_percent(consumer->feed->world, 50))
        consumer->sidecar->fuse = (int)random_in(consumer->feed->world, 1, 30);
}

static void lose_queue(struct consumer *consumer)
{
    faults_note_unclean(consumer->feed->world, 0);
    seam_lose_queue(consumer, any_queue(consumer));
}

/* As Kafka's rebalance does. */
static void hurry_release(struct consumer *consumer)
{
    size_t queue = any_queue(consumer);
    if (!consumer->assigned[queue])
        return;
    faults_note_unclean(consumer->feed->world, 4000);
    consumer->sidecar->core_events->on_revoke(consumer->member_ctx,
                                              feed_place(consumer->feed, TOPIC_SOURCE, queue),
                                              RANDOM_OF(consumer->feed->world, 50, 1000, 4000));
}

/* A broker that crashes comes back with the offsets that it had last saved. */
static void lose_commits(struct consumer *consumer)
{
    struct world *world = consumer->feed->world;
    for (size_t queue = 0; queue < consumer->feed->max_queue_count; queue++) {
        struct place source = feed_place(consumer->feed, TOPIC_SOURCE, queue);
        struct place state = feed_place(consumer->feed, TOPIC_STATE, queue);
        int64_t commit =
            memory_committed(world->cluster, consumer->group->name, source) - random_in(world, 0, 10);
        int64_t checkpoint =
            memory_committed(world->cluster, consumer->group->state_name, state) - random_in(world, 0, 5);
        if (commit >= 0)
            memory_reset(world->cluster, consumer->group->name, source, commit);
        if (checkpoint >= 0)
            memory_reset(world->cluster, consumer->group->state_name, state, checkpoint);
    }
    forget_locks(consumer); /* so that nobody is told */
}

static void add_stray_message(struct consumer *consumer)
{
    struct place place = feed_place(consumer->feed, TOPIC_STATE, any_queue(consumer));
    struct memory_cluster *cluster = consumer->feed->world->cluster;
    if (memory_get_queue_count(cluster, place.topic))
        memory_append(cluster, place, &(struct message){.body = SPAN("hello")});
}

static void resize_topic(struct consumer *consumer)
{
    if (consumer->feed->profile.resizes)
        topics_resize(consumer->feed);
}

static void delete_state_topic(struct consumer *consumer)
{
    topics_delete_state(consumer->feed);
}

static void toggle_stranger(struct consumer *consumer)
{
    struct feed *feed = consumer->feed;
    struct stranger *old = feed->stranger;
    feed->stranger = old ? NULL : stranger_new(feed);
    stranger_free(old);
}

static void delete_old_messages(struct consumer *consumer)
{
    struct world *world = consumer->feed->world;
    size_t queue = any_queue(consumer);
    bool is_source = random_percent(world, 50);
    struct place place = feed_place(consumer->feed, is_source ? TOPIC_SOURCE : TOPIC_POISON, queue);
    int64_t offset = random_in(world, 0, memory_end(world->cluster, place));
    world_note(world, "%s %s, below %" PRId64, place.topic, place.queue, offset);
    if (is_source)
        feed_emit(consumer->feed,
                  (struct event){.kind = EVENT_SKIP, .queue = (int64_t)queue, .offset = offset});
    consumer->feed->deletes = true;
    memory_expire(world->cluster, place, offset);
}

/* Apps ------------------------------------------------------------------------------------------------ */

static void kill_app(struct consumer *consumer)
{
    process_kill(any_app(consumer));
}

static void break_connection(struct consumer *consumer)
{
    process_break_connection(any_app(consumer));
}

static void freeze_app(struct consumer *consumer)
{
    struct app_process *process = any_app(consumer);
    process_freeze(process, any_duration(consumer->feed->world));
}

static void drain_app(struct consumer *consumer)
{
    process_drain(any_app(consumer));
}

static void resize_app(struct consumer *consumer)
{
    process_resize(any_app(consumer));
}

static void congest_app(struct consumer *consumer)
{
    process_congest(any_app(consumer));
}

static void start_outage(struct consumer *consumer)
{
    struct world *world = consumer->feed->world;
    consumer->feed->outage = (enum habit)RANDOM_OF(world, HABIT_FAILS, HABIT_FAILS, HABIT_HANGS, HABIT_GOOD);
    consumer->feed->outage_until = world_now(world) + 2 * any_duration(world);
    world_note(world, "until %" PRId64, consumer->feed->outage_until);
}

/* Operators ------------------------------------------------------------------------------------------- */

static int64_t get_end_offset(struct consumer *consumer, size_t queue)
{
    return memory_end(consumer->feed->world->cluster, feed_place(consumer->feed, TOPIC_SOURCE, queue));
}

/* Picks an offset of at most max_offset to move the queue to. */
static int64_t announce_move(struct consumer *consumer, size_t queue, int64_t max_offset)
{
    struct world *world = consumer->feed->world;
    int64_t offset = random_in(world, 0, max_offset);
    group_emit(consumer->group,
               (struct event){.kind = EVENT_SKIP, .queue = (int64_t)queue, .offset = offset});
    group_emit(consumer->group,
               (struct event){.kind = EVENT_FAULT, .until = world_now(world) + SEEK_MS, .what = 1});
    return offset;
}

static void reset_queue(struct consumer *consumer, size_t queue, int64_t max_offset)
{
    if (queue < consumer->feed->queue_count)
        memory_reset(consumer->feed->world->cluster, consumer->group->name,
                     feed_place(consumer->feed, TOPIC_SOURCE, queue),
                     announce_move(consumer, queue, max_offset));
}

static void seek_queue(struct consumer *consumer, size_t queue, int64_t max_offset)
{
    size_t count = 0;
    struct error err;
    if (!consumer->assigned[queue])
        return;
    struct position position = {POSITION_OFFSET, announce_move(consumer, queue, max_offset)};
    engine_seek(consumer->sidecar->engine, consumer->feed->name, queue_names[queue], position, &count, &err);
}

static void reset_offset(struct consumer *consumer)
{
    size_t queue = any_queue(consumer);
    reset_queue(consumer, queue, get_end_offset(consumer, queue));
}

static void seek(struct consumer *consumer)
{
    size_t queue = any_queue(consumer);
    seek_queue(consumer, queue, get_end_offset(consumer, queue));
}

static void pause_or_resume(struct consumer *consumer)
{
    struct world *world = consumer->feed->world;
    const char *queue = random_percent(world, 50) ? queue_names[any_queue(consumer)] : NULL;
    struct error err;
    engine_pause(consumer->sidecar->engine, consumer->feed->name, queue, random_percent(world, 40), &err);
}

static void set_breaker(struct consumer *consumer, bool open)
{
    struct error err;
    world_note(consumer->feed->world, "its breaker is %s by hand", open ? "opened" : "closed");
    group_emit(consumer->group, (struct event){.kind = EVENT_BREAKER, .sidecar = consumer->sidecar->number});
    engine_set_breaker(consumer->sidecar->engine, consumer->feed->name, open, &err);
    consumer->held_open = open;
}

static void flip_breaker(struct consumer *consumer)
{
    set_breaker(consumer, random_percent(consumer->feed->world, 35));
}

static void replay_entry(struct consumer *consumer)
{
    operator_send_commands(consumer->group, any_queue(consumer), OPERATOR_REPLAY);
}

static void drop_entry(struct consumer *consumer)
{
    operator_send_commands(consumer->group, any_queue(consumer), OPERATOR_DROP);
}

static void reopen_entry(struct consumer *consumer)
{
    operator_reopen_entry(consumer->group, any_queue(consumer));
}

static void drop_during_replay(struct consumer *consumer)
{
    operator_send_commands(consumer->group, any_queue(consumer), OPERATOR_REPLAY | OPERATOR_DROP);
}

static void drop_during_rewind(struct consumer *consumer)
{
    struct world *world = consumer->feed->world;
    size_t queue = any_queue(consumer);
    int64_t offset = operator_send_commands(
        consumer->group, queue, OPERATOR_DROP | (random_percent(world, 30) ? OPERATOR_REPLAY : 0));
    if (offset >= 0)
        (random_percent(world, 50) ? seek_queue : reset_queue)(consumer, queue, offset);
}

struct fault {
    const char *name;
    void (*strike)(struct consumer *consumer);
};
#define FAULT(name) {#name, name}

/* Hand-overs stay clean under these, so a run that has no others is held to "no repeats". */
static const struct fault clean_faults[] = {
    FAULT(stop),
    FAULT(stop),
    FAULT(reload),
    FAULT(remove_or_restore),
    FAULT(step_wall_clock),
    FAULT(toggle_stranger),
    FAULT(kill_app),
    FAULT(freeze_app),
    FAULT(drain_app),
    FAULT(resize_app),
    FAULT(congest_app),
    FAULT(start_outage),
    FAULT(pause_or_resume),
    FAULT(flip_breaker),
    FAULT(replay_entry),
    FAULT(drop_entry),
    FAULT(drop_during_replay),
    FAULT(reopen_entry),
    FAULT(add_stray_message),
    FAULT(break_connection),
    FAULT(change_key),
    FAULT(change_key),
    FAULT(resize_topic),
    FAULT(resize_topic),
    FAULT(delete_state_topic),
    FAULT(change_source),
    FAULT(change_source),
};
static const struct fault unclean_faults[] = {
    FAULT(crash),        FAULT(crash),         FAULT(crash_and_lose_disk),
    FAULT(freeze),       FAULT(cut_off),       FAULT(garble),
    FAULT(delay_writes), FAULT(fail_one_verb), FAULT(fail_poison_writes),
    FAULT(forget_locks), FAULT(lose_commits),  FAULT(strand),
    FAULT(lose_queue),   FAULT(hurry_release), FAULT(delete_old_messages),
    FAULT(reset_offset), FAULT(seek),          FAULT(drop_during_rewind),
};

void faults_strike(struct world *world)
{
    const int64_t clean = ARRAY_COUNT(clean_faults);
    bool stays_clean = world->scenario.stays_clean || world_now(world) < world->clean_until_ms;
    int64_t kinds = clean + (stays_clean ? 0 : (int64_t)ARRAY_COUNT(unclean_faults));
    for (int tries = 0; tries < 20; tries++) {
        struct sidecar *sidecar =
            &world->sidecars[random_in(world, 0, (int64_t)world->scenario.sidecars - 1)];
        int64_t kind = random_in(world, 0, kinds - 1);
        if (!(world->scenario.faults >> kind & 1) || !sidecar_is_awake(sidecar))
            continue;
        const struct fault *fault = kind < clean ? &clean_faults[kind] : &unclean_faults[kind - clean];
        struct consumer *consumer =
            &sidecar->consumers[random_in(world, 0, (int64_t)world->scenario.feeds - 1)];
        world_note(world, "FAULT %s, at sidecar %" PRId64 " (%s)", fault->name, sidecar->number,
                   consumer->feed->name);
        seam_enter(sidecar);
        fault->strike(consumer);
        return;
    }
}

static void calm_consumer(struct consumer *consumer)
{
    struct error err;
    if (consumer->removed)
        remove_or_restore(consumer);
    else if (consumer->feed->profile.sidelines)
        sidecar_reload(consumer->sidecar);
    engine_pause(consumer->sidecar->engine, consumer->feed->name, NULL, false, &err);
    if (consumer->held_open)
        set_breaker(consumer, false);
    for (size_t i = 0; i < MAX_APPS; i++)
        process_recover(consumer->apps[i]);
}

static void calm_sidecar(struct sidecar *sidecar)
{
    seam_enter(sidecar);
    if (sidecar->wants_memory && sidecar->broker->reserved_bytes) {
        world_note(sidecar->world, "sidecar %" PRId64 " is given more memory", sidecar->number);
        sidecar->broker->reserved_bytes = 0;
        sidecar_reload(sidecar);
    }
    if (sidecar->calmed)
        return;
    sidecar->calmed = true;
    world_note(sidecar->world, "calm reaches sidecar %" PRId64, sidecar->number);
    for (size_t i = 0; i < sidecar->world->scenario.feeds; i++)
        calm_consumer(&sidecar->consumers[i]);
}

void faults_end(struct world *world)
{
    for (size_t i = 0; i < world->scenario.feeds; i++) {
        struct feed *feed = &world->feeds[i];
        feed->outage_until = 0;
        stranger_free(feed->stranger);
        feed->stranger = NULL;
    }
    for (size_t i = 0; i < world->scenario.sidecars; i++) {
        world->sidecars[i].fuse = 0;
        if (sidecar_is_awake(&world->sidecars[i]))
            calm_sidecar(&world->sidecars[i]);
    }
}
