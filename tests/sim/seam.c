/* What lies between a simulated sidecar and the broker: the network, and a tap on leases. */
#include "sim/world.h"

static struct sidecar *running;

void seam_enter(struct sidecar *sidecar)
{
    running = sidecar;
}

struct sidecar *seam_get_sidecar(void)
{
    return running;
}

static int64_t index_of(struct place place)
{
    return place.queue[0] - '0';
}

struct consumer *seam_find_consumer(struct sidecar *sidecar, enum topic topic, struct place place)
{
    struct feed *feed = feed_with(sidecar->world, topic, place.topic);
    return feed ? &sidecar->consumers[feed - sidecar->world->feeds] : NULL;
}

static bool is_affected(struct sidecar *sidecar, const struct memory_packet *packet)
{
    const struct network_fault *fault = &sidecar->network;
    return world_now(sidecar->world) < fault->until && fault->verbs >> packet->verb & 1 &&
           (!fault->topic || strcmp(fault->topic, packet->place.topic) == 0) &&
           random_percent(sidecar->world, fault->percent);
}

static struct memory_fate decide(void *ctx, const struct memory_packet *packet)
{
    struct sidecar *sidecar = ctx;
    struct world *world = sidecar->world;
    bool is_sent = !packet->is_reply && packet->verb != MEMORY_HANG_UP;
    if (is_sent && !sidecar_may_send(sidecar))
        return (struct memory_fate){CLOCK_NEVER};
    struct consumer *writer = NULL;
    if (is_sent && (packet->verb == MEMORY_COMMIT || packet->verb == MEMORY_WRITE))
        writer = seam_find_consumer(sidecar, packet->verb == MEMORY_COMMIT ? TOPIC_SOURCE : TOPIC_POISON,
                                    packet->place);
    if (writer)
        group_emit(writer->group, (struct event){.kind = EVENT_WRITE,
                                                 .sidecar = sidecar->number,
                                                 .queue = index_of(packet->place)});

    struct memory_fate fate = {random_in(world, 0, world->scenario.latency_ms)};
    if (!is_affected(sidecar, packet))
        return fate;
    int64_t kind = sidecar->network.kind;
    if (kind == NETWORK_MIXED)
        kind = random_in(world, NETWORK_LOSES, NETWORK_FAILS);
    if (kind == NETWORK_LOSES)
        fate.delay_ms = CLOCK_NEVER;
    else if (kind == NETWORK_DELAYS)
        fate.delay_ms = random_in(world, 0, RANDOM_OF(world, 500, MEMORY_TIMEOUT_MS, MAX_PACKET_DELAY_MS));
    else if (!packet->is_reply || sidecar->network.status == BROKER_FAILED)
        fate.status = sidecar->network.status;
    return fate;
}

static void note_lease(struct place place, int64_t until_ms)
{
    struct world *world = running->world;
    int64_t until = until_ms ? until_ms - clock_now_ms(&world->clock) + world_now(world) : 0;
    group_emit(
        seam_find_consumer(running, TOPIC_SOURCE, place)->group,
        (struct event){
            .kind = EVENT_LEASE, .sidecar = running->number, .queue = index_of(place), .until = until});
}

static void on_assign(void *ctx, struct place place)
{
    world_note(running->world, "sidecar %d is assigned queue %s/%s", (int)running->number, place.topic,
               place.queue);
    seam_find_consumer(running, TOPIC_SOURCE, place)->assigned[index_of(place)] = true;
    running->core_events->on_assign(ctx, place);
}

static void on_lease(void *ctx, struct place place, int64_t until_ms)
{
    note_lease(place, until_ms);
    running->core_events->on_lease(ctx, place,
                                   until_ms + (running->world->plant == PLANT_LONG_LEASE ? 30000 : 0));
}

static void on_refused(void *ctx, struct place place, bool taken, const char *why)
{
    note_lease(place, 0);
    running->core_events->on_refused(ctx, place, taken, why);
}

static struct member *join(struct broker *broker, const struct subscription_config *subscription,
                           const struct member_events *events, void *ctx)
{
    running->core_events = events;
    running->events = *events;
    running->events.on_assign = on_assign;
    running->events.on_lease = on_lease;
    running->events.on_refused = on_refused;
    struct consumer *consumer =
        seam_find_consumer(running, TOPIC_SOURCE, (struct place){subscription->topic});
    settings_on_join(consumer, subscription);
    consumer->member_ctx = ctx;
    consumer->member = running->real_ops->join(broker, subscription, &running->events, ctx);
    return consumer->member;
}

static void release(struct member *member, struct place place)
{
    world_note(running->world, "sidecar %d releases queue %s/%s", (int)running->number, place.topic,
               place.queue);
    note_lease(place, 0);
    topics_on_release(seam_find_consumer(running, TOPIC_SOURCE, place), (size_t)index_of(place));
    seam_find_consumer(running, TOPIC_SOURCE, place)->assigned[index_of(place)] = false;
    running->real_ops->release(member, place);
}

static void close_member(struct member *member)
{
    for (size_t i = 0; i < MAX_FEEDS; i++) {
        struct consumer *consumer = &running->consumers[i];
        if (consumer->member == member) {
            memset(consumer->assigned, 0, sizeof consumer->assigned);
            consumer->member = NULL;
        }
    }
    running->real_ops->close_member(member);
}

void seam_lose_queue(struct consumer *consumer, size_t queue)
{
    struct sidecar *sidecar = consumer->sidecar;
    if (!consumer->assigned[queue])
        return;
    struct place place = feed_place(consumer->feed, TOPIC_SOURCE, queue);
    seam_enter(sidecar);
    note_lease(place, 0);
    sidecar->core_events->on_lost(consumer->member_ctx, place, "the group has moved on");
    release(consumer->member, place);
}

void seam_install(struct sidecar *sidecar)
{
    seam_enter(sidecar);
    memory_client_set_network(sidecar->broker, decide, sidecar);
    sidecar->real_ops = sidecar->broker->ops;
    sidecar->ops = *sidecar->real_ops;
    sidecar->ops.join = join;
    sidecar->ops.release = release;
    sidecar->ops.close_member = close_member;
    plants_install(sidecar);
    sidecar->broker->ops = &sidecar->ops;
}
