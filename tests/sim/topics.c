/* An operator's changes to a feed's topics: a new queue count, and a state topic that is deleted and created
 * again. */
#include "sim/world.h"

#include <sys/param.h>

enum {
    /* With no fault, an owner has written its entries to a new state topic within this time. */
    REWRITE_MS = 20000,
    /* With no fault, an owner has stopped delivering from a removed queue within this time. */
    DRAIN_MS = 10000,
};

/* As `mq-sidecar init` does. */
static void provision_topics(void *ctx)
{
    struct feed *feed = ctx;
    world_note(feed->world, "the operator runs init for %s", feed->name);
    for (enum topic topic = TOPIC_POISON; topic < TOPIC_COUNT; topic++)
        for (enum source source = SOURCE_ORIGINAL; source < SOURCE_COUNT; source++)
            memory_create_topic(feed->world->cluster, feed->topics[source][topic], feed->max_queue_count);
}

void topics_init(struct feed *feed)
{
    struct world *world = feed->world;
    feed->queue_count = feed->max_queue_count = feed->profile.queues;
    timer_init(&feed->init_timer, &world->clock, provision_topics, feed);
    /* Allocates every queue, so that the simulator can inspect one that is not listed yet. */
    for (enum topic topic = TOPIC_SOURCE; topic < TOPIC_COUNT; topic++)
        for (enum source source = SOURCE_ORIGINAL; source < SOURCE_COUNT; source++) {
            memory_create_topic(world->cluster, feed->topics[source][topic], MAX_QUEUES);
            memory_resize_topic(world->cluster, feed->topics[source][topic], feed->queue_count);
        }
}

void topics_resize(struct feed *feed)
{
    struct world *world = feed->world;
    size_t count = (size_t)random_in(world, 1, MAX_QUEUES - 1);
    count += count >= feed->queue_count;
    feed_emit(feed, (struct event){
                        .kind = EVENT_RESIZE, .count = (int64_t)count, .limit = (int64_t)feed->queue_count});
    /* A removed queue takes no commit, so what was finished since its last one is repeated if it is added
     * again. */
    if (count < feed->queue_count || feed->queue_count < feed->max_queue_count)
        feed_emit(feed, (struct event){.kind = EVENT_FAULT, .until = world_now(world) + DRAIN_MS, .what = 1});
    feed->queue_count = count;
    feed->max_queue_count = MAX(feed->max_queue_count, count);
    memory_resize_topic(world->cluster, feed->topics[SOURCE_ORIGINAL][TOPIC_SOURCE], count);
    if (!timer_is_set(&feed->init_timer))
        timer_after(&feed->init_timer, RANDOM_OF(world, 0, 0, 500, 5000));
}

static bool has_running_owner(struct group *group, size_t queue)
{
    struct world *world = group->feed->world;
    for (size_t i = 0; i < world->scenario.sidecars; i++) {
        struct consumer *consumer = &world->sidecars[i].consumers[group->feed - world->feeds];
        if (consumer->group == group && consumer_is_running_queue(consumer, queue))
            return true;
    }
    return false;
}

static bool can_delete_state(struct feed *feed)
{
    struct world *world = feed->world;
    bool can_delete = world_now(world) > world->unclean_until_ms && !timer_is_set(&feed->init_timer) &&
                      !feed->profile.source_change;
    for (size_t i = 0; i < world->scenario.sidecars; i++)
        can_delete &= !world->sidecars[i].fuse && !world->sidecars[i].dead;
    for (size_t i = 0; i < feed->group_count; i++)
        for (size_t queue = 0; queue < feed->queue_count; queue++)
            can_delete = can_delete && has_running_owner(&feed->groups[i], queue);
    return can_delete;
}

void topics_delete_state(struct feed *feed)
{
    struct world *world = feed->world;
    if (!can_delete_state(feed))
        return;
    feed->state_deleted_unix_ms = clock_unix_ms(&world->clock);
    feed->state_restored_ms = world_now(world) + RANDOM_OF(world, 400, 2000, 8000);
    world->clean_until_ms = MAX(world->clean_until_ms, feed->state_restored_ms + REWRITE_MS);
    world_note(world, "%s is deleted", feed->topics[SOURCE_ORIGINAL][TOPIC_STATE]);
    for (size_t i = 0; i < feed->group_count; i++) {
        struct group *group = &feed->groups[i];
        for (size_t queue = 0; queue < feed->max_queue_count; queue++)
            group_emit(group, (struct event){.kind = EVENT_FORGET,
                                             .queue = (int64_t)queue,
                                             .what = !has_running_owner(group, queue)});
        /* An owner may start its queue again from the group's offset. */
        group_emit(group, (struct event){
                              .kind = EVENT_FAULT, .until = feed->state_restored_ms + REWRITE_MS, .what = 1});
        pages_clear_ledgers(group);
    }
    for (size_t i = 0; i < world->scenario.sidecars; i++)
        topics_note_missing_state(feed, &world->sidecars[i]);
    memory_delete_topic(world->cluster, feed->topics[SOURCE_ORIGINAL][TOPIC_STATE]);
    timer_after(&feed->init_timer, feed->state_restored_ms - world_now(world));
}

void topics_on_release(struct consumer *consumer, size_t queue)
{
    struct feed *feed = consumer->feed;
    if (feed->state_restored_ms && world_now(feed->world) < feed->state_restored_ms)
        group_emit(consumer->group, (struct event){.kind = EVENT_FORGET, .queue = (int64_t)queue, .what = 1});
}

void topics_note_missing_state(struct feed *feed, const struct sidecar *sidecar)
{
    if (world_now(feed->world) < feed->state_restored_ms)
        feed_emit(feed, (struct event){.kind = EVENT_IMPAIR,
                                       .sidecar = sidecar->number,
                                       .until = feed->state_restored_ms,
                                       .what = 1});
}
