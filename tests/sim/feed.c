/* One subscription as the broker sees it: its topics, its producer, and the groups that consume it. */
#include "core/copy.h"
#include "sim/world.h"

#include <stdlib.h>

static const char *const feed_names[MAX_FEEDS] = {"orders", "payments"};

struct place feed_place(const struct feed *feed, enum topic topic, size_t queue)
{
    return (struct place){feed->topics[feed->source][topic], queue_names[queue]};
}

enum source feed_get_topic_source(const struct feed *feed, const char *state_topic)
{
    return strcmp(state_topic, feed->topics[SOURCE_ORIGINAL][TOPIC_STATE]) == 0 ? SOURCE_ORIGINAL
                                                                                : SOURCE_CHANGED;
}

struct feed *feed_with(struct world *world, enum topic topic, const char *name)
{
    for (size_t i = 0; i < world->scenario.feeds; i++)
        for (enum source source = SOURCE_ORIGINAL; source < SOURCE_COUNT; source++)
            if (strcmp(world->feeds[i].topics[source][topic], name) == 0)
                return &world->feeds[i];
    return NULL;
}

static void begin_group(struct feed *feed, struct group *group, const char *scope)
{
    struct world *world = feed->world;
    if (group->checker)
        checker_free(group->checker);
    pages_clear_ledgers(group);
    *group = (struct group){feed, checker_new(world->plant && !world->traces ? NULL : stdout)};
    (void)snprintf(group->scope, sizeof group->scope, "%s", scope);
    (void)snprintf(group->name, sizeof group->name, "%s%s", feed->name, scope);
    (void)snprintf(group->state_name, sizeof group->state_name, "%s_state%s", feed->name, scope);
    for (size_t i = 0; i < feed->past_count; i++)
        checker_add(group->checker, &feed->past[i]);
}

/* NULL for a broadcaster that has lost its disk since. */
static struct group *group_of(struct feed *feed, const char *client_id)
{
    for (size_t i = 0; i < feed->group_count; i++) {
        struct group *group = &feed->groups[i];
        if (!feed->profile.broadcasts || (client_id && strcmp(group->scope + 1, client_id) == 0))
            return group;
    }
    return NULL;
}

struct group *feed_group(struct feed *feed, const struct sidecar *sidecar)
{
    if (!group_of(feed, sidecar->client_id)) {
        /* Its pod is new, so no handler of the earlier group is left. */
        for (size_t i = 0; i < MAX_APPS; i++)
            process_kill(sidecar->consumers[feed - feed->world->feeds].apps[i]);
        char *scope = xprintf("@%s", sidecar->client_id);
        begin_group(feed, &feed->groups[sidecar->index], scope);
        free(scope);
    }
    return group_of(feed, sidecar->client_id);
}

int64_t feed_find_sidecar(struct feed *feed, const char *client_id)
{
    struct world *world = feed->world;
    for (size_t i = 0; client_id && i < world->scenario.sidecars; i++)
        if (strcmp(world->sidecars[i].client_id, client_id) == 0)
            return world->sidecars[i].number;
    return 0;
}

static void on_copy(struct feed *feed, const char *client_id, struct place place, const struct message *copy)
{
    struct group *group = group_of(feed, client_id);
    struct event event = {
        .kind = EVENT_COPY, .sidecar = feed_find_sidecar(feed, client_id), .queue = place.queue[0] - '0'};
    struct span id, reason = message_property(copy, SPAN("poison_reason"));
    while (event.what < REASON_COUNT && !span_equal(reason, span_of(reason_names[event.what])))
        event.what++;
    if (event.what == REASON_COUNT || !copy_origin(copy, &event.offset, &id))
        world_fail(feed->world, "a poisoned copy lacks its reason or origin");
    else if (group)
        group_emit(group, event);
}

static void on_stored(void *ctx, const char *client_id, struct place place, const struct message *message)
{
    struct feed *feed = NULL;
    if ((feed = feed_with(ctx, TOPIC_POISON, place.topic)))
        on_copy(feed, client_id, place, message);
    else if ((feed = feed_with(ctx, TOPIC_STATE, place.topic)))
        pages_on_stored(feed, place, message);
}

static void on_commit(void *ctx, const char *client_id, const char *name, struct place place, int64_t offset)
{
    struct feed *feed = feed_with(ctx, TOPIC_SOURCE, place.topic);
    bool is_temporary = feed && feed->profile.source_change == CHANGES_GROUP &&
                        strcmp(name, feed->group_names[SOURCE_CHANGED]) == 0;
    for (size_t i = 0; feed && i < feed->group_count; i++)
        if (is_temporary || strcmp(feed->groups[i].name, name) == 0)
            group_emit(&feed->groups[i], (struct event){.kind = EVENT_COMMIT,
                                                        .queue = place.queue[0] - '0',
                                                        .offset = offset,
                                                        .what = is_temporary});
}

static void on_produce(void *ctx)
{
    struct feed *feed = ctx;
    struct world *world = feed->world;
    size_t total = feed->profile.messages;
    int64_t burst = RANDOM_OF(world, 1, 1, 2, 5, 20);
    for (int64_t i = 0; i < burst && feed->produced < total; i++)
        scenario_produce(feed);
    if (feed->produced < total)
        timer_after(&feed->produce_timer,
                    random_in(world, 0, 2 * burst * world->scenario.storm_ms / (int64_t)total));
}

static void set_names(struct feed *feed, enum source source)
{
    const char *poison = source && feed->profile.source_change == CHANGES_POISON_TOPIC ? "poison2" : "poison";
    char (*topics)[32] = feed->topics[source];
    (void)snprintf(topics[TOPIC_SOURCE], sizeof *topics, "%s", feed->name);
    (void)snprintf(topics[TOPIC_POISON], sizeof *topics, "%s_%s", feed->name, poison);
    (void)snprintf(topics[TOPIC_STATE], sizeof *topics, "%s_%s_state", feed->name, poison);
    (void)snprintf(feed->group_names[source], sizeof *feed->group_names, "%s%s", feed->name,
                   source && feed->profile.source_change == CHANGES_GROUP ? "2" : "");
}

static void begin_feed(struct feed *feed)
{
    struct world *world = feed->world;
    scenario_choose_profile(feed);
    feed->group_count = feed->profile.broadcasts ? world->scenario.sidecars : 1;
    for (size_t i = 0; i < feed->group_count; i++)
        begin_group(feed, &feed->groups[i], "");
    set_names(feed, SOURCE_ORIGINAL);
    set_names(feed, SOURCE_CHANGED);
    topics_init(feed);
    if (feed->profile.oddities)
        memory_limits(world->cluster)->message_bytes = 100000; /* so that some copies are refused */
    timer_init(&feed->produce_timer, &world->clock, on_produce, feed);
    timer_after(&feed->produce_timer, 0);
}

void feeds_begin(struct world *world)
{
    memory_observe(world->cluster, &(struct memory_observer){on_stored, on_commit, world});
    for (size_t i = 0; i < world->scenario.feeds; i++) {
        world->feeds[i] = (struct feed){world, feed_names[i]};
        begin_feed(&world->feeds[i]);
    }
}

void feed_clear(struct feed *feed)
{
    stranger_free(feed->stranger);
    operator_clear(feed);
    for (size_t i = 0; i < feed->group_count; i++) {
        checker_free(feed->groups[i].checker);
        pages_clear_ledgers(&feed->groups[i]);
    }
    free(feed->takeovers);
    free(feed->past);
}
