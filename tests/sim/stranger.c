#include "sim/world.h"

#include <stdlib.h>

struct stranger {
    struct broker *broker;
    struct member *member;
};

static void on_assign(void *ctx, struct place place)
{
}

static void on_lease(void *ctx, struct place place, int64_t until_ms)
{
}

static void on_refused(void *ctx, struct place place, bool taken, const char *why)
{
}

static void on_revoke(void *ctx, struct place place, int64_t within_ms)
{
    struct stranger *stranger = ctx;
    stranger->broker->ops->release(stranger->member, place);
}

static void on_members(void *ctx, size_t count, size_t foreign)
{
}

static const struct member_events events = {
    on_assign, on_lease, on_refused, on_revoke, .on_reset = on_lease, .on_members = on_members};

struct stranger *stranger_new(struct feed *feed)
{
    struct world *world = feed->world;
    struct stranger *stranger = xmalloc(sizeof *stranger);
    struct subscription_config subscription = {.topic = feed->topics[SOURCE_ORIGINAL][TOPIC_SOURCE],
                                               .group = (char *)feed->name};
    stranger->broker =
        memory_client_new(world->cluster, &world->clock, random_percent(world, 50) ? "10.0.0.1@1" : "web@1");
    stranger->member = stranger->broker->ops->join(stranger->broker, &subscription, &events, stranger);
    return stranger;
}

void stranger_free(struct stranger *stranger)
{
    if (!stranger)
        return;
    stranger->broker->ops->leave(stranger->member);
    stranger->broker->ops->free(stranger->broker);
    free(stranger);
}
