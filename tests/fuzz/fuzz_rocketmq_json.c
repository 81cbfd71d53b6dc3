/* RocketMQ's loose JSON, as a route and as a group's subscriptions; and a list of name servers. */
#include "broker/rocketmq/discovery.h"
#include "broker/rocketmq/fastjson.h"
#include "broker/rocketmq/subscriptions.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void try_route(struct span text)
{
    struct rmq_route route;
    if (!rmq_route_parse(text, &route, &(struct error){""}))
        return;
    for (size_t i = 0; i < route.count; i++) {
        int last = rmq_shard_readable(&route.shards[i]) - 1;
        if (last >= 0 && rmq_route_owner(&route, &route.shards[i], last, 3) >= 3)
            abort();
    }
    rmq_route_clear(&route);
}

static void try_group(struct span text)
{
    json_t *group = rmq_json_parse(text);
    json_t *subscriptions = rmq_group_subscriptions(group);
    struct rmq_filter filter;
    rmq_filter_init(&filter, NULL);
    rmq_subscriptions_match(subscriptions, "orders", &filter);
    free(rmq_subscriptions_text(subscriptions));
    rmq_filter_clear(&filter);
    json_decref(subscriptions);
    json_decref(group);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size};
    try_route(text);
    try_group(text);
    struct word_list servers = {0};
    rmq_discovery_parse(text, &servers);
    word_list_clear(&servers);
    return 0;
}
